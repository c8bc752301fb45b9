"""A host that is short of memory, or has a hung mount."""

import asyncio
import os
import sys
import threading

import pytest

from bot.outpost import disk, tasks
from bot.outpost.protocol import Refused, Request
from bot.sandbox.launcher import Launcher

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
async def launcher():
    async with Launcher(shared_mb=60) as launcher:
        yield launcher


@linux_only
async def test_commands_are_killed_first_and_share_one_limit_on_memory(run):
    assert (await run("cat /proc/self/oom_score_adj")).text == "1000"
    holds_40_mb = """awk 'BEGIN {s = "xxxxx"; while (n++ < 21) s = s s; a = s 1; b = s 2; c = s 3; while (1);}'"""
    pair = [asyncio.create_task(run(f"{holds_40_mb} 2>/dev/null | wc -l")) for _ in range(2)]
    (stopped,), (running,) = await asyncio.wait(pair, return_when=asyncio.FIRST_COMPLETED)
    assert "commands on this host share 60 MB" in stopped.result().blind
    assert running.cancel()
    await asyncio.wait([running])


async def test_a_hung_mount_holds_one_thread_and_only_what_leads_into_it(make, run, root, tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    (other / "a.log").write_text("fine\n")
    (other / "link").symlink_to(root / "web")
    revived = threading.Event()
    held = []
    readlink = os.readlink

    def hanging(path):
        if disk.is_below(str(path), str(root)):
            held.append(threading.current_thread())
            revived.wait()
        return readlink(path)

    monkeypatch.setattr(os, "readlink", hanging)
    monkeypatch.setattr(disk, "mount_points", lambda: [str(root)])
    monkeypatch.setattr(disk, "STUCK_SECONDS", 0)
    commands = make(COMMAND_ROOTS=f"{root},{other}", COMMAND_ACTIONS="ls")
    try:
        with pytest.raises(Refused, match=f"gave up at {root}"):
            await run("cat app.log", make(TOOL_TIMEOUT="1"))
        for line in ("cat app.log", "du", f"grep -R a {other}", f"wc {root}/*"):
            with pytest.raises(Refused, match="is hung"):
                await run(line, commands)
        assert (await run(f"uname >/dev/null && cat {other}/a.log", commands)).text == "fine"
        assert (await run("ls", commands, approval="a")).stdout == ""  # it ran in an empty folder
        assert f"COMMAND_ROOTS names {root}, which does not answer." in await commands.notices()
        assert len(held) == 1
    finally:
        revived.set()
    held[0].join()
    assert (await run("wc -l < app.log", commands)).text == "4"


@linux_only
async def test_a_task_has_the_rules_and_confinement_of_a_command(make, root, monkeypatch):
    monkeypatch.setitem(tasks.TASKS, "count", "tests.outpost.counting:prepare")
    outpost = make()

    def count(**arguments):
        return outpost.handle(Request("task", "count", arguments=arguments))

    done = await count(path="app.log", command="grep ERROR app.log")
    assert done.data == {"file": 4, "piped": 2, "nice": min(19, os.nice(0) + 10)}
    assert "may hold secrets" in (await count(path=".env")).text
    assert "not an allowed program" in (await count(path="app.log", command="touch x")).text
    assert "Permission denied" in (await count(path="app.log", opens=f"{root}/two words.txt")).text
    assert "hosts update" in (await outpost.handle(Request("task", "absent"))).text
