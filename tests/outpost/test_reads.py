"""Reads that a confined program cannot make by itself."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from bot.outpost.programs import journal
from bot.outpost.protocol import Refused

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@linux_only
async def test_a_processs_files_locks_and_wait_are_seen(run, root):
    with (root / "usage").open("w") as held, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=held) as holder:
        fcntl.flock(held, fcntl.LOCK_EX)
        for line, expected in {
            f"lsof -p {holder.pid}": f"cat {holder.pid} 1 {root}/usage\n",
            "lsof -c cat": f"cat {holder.pid} 1 {root}/usage\n",
            "ls -l /proc/*/fd | grep usage": f"/proc/{holder.pid}/fd/1 -> {root}/usage\n",
            f"cat /proc/{holder.pid}/limits /proc/{holder.pid}/io": "rchar: ",
            "lsof -t usage": f"{holder.pid}\n",
            "lslocks": f" {os.getpid()} FLOCK WRITE holds {root}/usage\n",
            f"ls -l /proc/{holder.pid}/fd": f"/fd/1 -> {root}/usage\n",
            f"readlink /proc/{holder.pid}/cwd": os.getcwd(),
            f"grep -H rchar /proc/{holder.pid}/io": "/io:rchar: ",
            "cat /proc/net/netstat /proc/net/softnet_stat": "TcpExt",
        }.items():
            assert expected in (await run(line)).stdout, line
        waits_on = Path(f"/proc/{holder.pid}/wchan").read_text()
        assert (await run(f"cat /proc/{holder.pid}/wchan")).stdout == f"{waits_on}\n"
        assert (await run(f"ps -o wchan= -p {holder.pid}")).stdout.strip() == (waits_on.strip("0") or "-")
        rows = (await run(f"ps -o pid,comm,wchan:32,stat -p {holder.pid}")).stdout.split()
    assert rows[2] == "WCHAN" and rows[6] == (waits_on.strip("0") or "-")


@pytest.mark.parametrize("landlock", [True, False])
async def test_two_releases_are_compared_but_not_their_secrets(run, root, launcher, landlock):
    if not landlock:
        launcher.landlock = 0
    for release in "12":
        (root / release / "conf").mkdir(parents=True)
        (root / release / "same").write_text("same\n")
        (root / release / "conf/app.ini").write_text(f"timeout = {release}\n")
        (root / release / ".env").write_text(f"HUSH{release}\n")
        (root.parent / release).write_text(f"HUSH{release}\n")
        (root / release / "link").symlink_to(root.parent / release)
    (root / "2/added").write_text("new\n")
    (root / "link").write_text("decoy\n")
    result = await run("diff -r 1 2")
    expected = "diff 1/conf/app.ini 2/conf/app.ini\n1c1\n< timeout = 1\n---\n> timeout = 2\nOnly in 2: added\n"
    assert (result.stdout, result.exit_code, result.blind) == (expected, 1, "") and ".env, link" in result.notes[0]
    patch = (await run("diff -ruN -x conf 1 2")).stdout
    assert "+new" in patch and "timeout" not in patch and "HUSH" not in patch
    with pytest.raises(Refused, match="outside the readable"):
        await run("diff link 1")


async def test_a_journal_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path, monkeypatch):
    call = SimpleNamespace(options=journal.Options())
    monkeypatch.setattr(journal, "FOLDERS", [str(tmp_path)])
    assert "no system journal" in journal.hidden(call)
    (tmp_path / "machine").mkdir()
    (tmp_path / "machine/system.journal").touch()
    assert journal.hidden(call) == ""

    def closed(*_):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", closed)
        assert "systemd-journal" in journal.hidden(call)


def test_the_newest_entries_are_looked_up_only_where_journalctl_would_give_others():
    since = journal.Options().plus("--since", "today")
    assert journal._newest_wanted(since.plus("-n", "50")) == "50"
    assert journal._newest_wanted(since.plus("-e")) == "1000"
    for options in (since, since.plus("-n", "+5"), since.plus("-n", "5").plus("-r"), journal.Options().plus("-n", "5")):
        assert journal._newest_wanted(options) == ""
