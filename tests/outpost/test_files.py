import gzip
import lzma
import os

import pytest

from bot.outpost import listing
from bot.outpost.protocol import Refused

KEY = "-----BEGIN EC PRIVATE KEY-----\nHUSH\n-----END EC PRIVATE KEY-----\n"
SECRETS = [".env", ".env.local", "web/prod.env", "id_ed25519", "tls.key", "shop.db", "shop.db-wal", "data/dump"]
SECRETS += ["tls.key.bak", "tls.key.1.gz", "shadow.bak"]


@pytest.fixture(params=["with Landlock", "without"])
def guarded(request, make, root, launcher):
    (root / "data").mkdir()
    for name in [*SECRETS, "../outside", "../settings"]:
        (root / name).write_text("HUSH\n")
    (root / "cert.pem").write_text(f"subject=example\n{KEY}")
    (root / "backup.gz").write_bytes(gzip.compress(KEY.encode()))
    (root / "backup.xz").write_bytes(lzma.compress(KEY.encode()))
    (root / "hard").hardlink_to(root / "../settings")
    (root / "hard-dump").hardlink_to(root / "data/dump")
    (root / "soft").symlink_to(".env")
    (root / "up").symlink_to("..")
    os.mkfifo(root / "fifo")
    if request.param == "without":
        launcher.landlock = 0
    return make(protected=[root / "../settings", root / "shop.db", root / "data"])


async def test_secrets_are_never_readable(run, guarded):
    others = [
        "cert.pem",
        "backup.gz",
        "backup.xz",
        "hard",
        "hard-dump",
        "soft",
        "up/outside",
        "up/../logs/../outside",
        "fifo",
        ".en?",
    ]
    readers = ["cat {}", "zgrep -e a {}", "diff app.log {}", "sha256sum {}"]
    for name in [*SECRETS, *others, "/proc/self/environ", "/proc/self/cmdline", "/dev/zero"]:
        for form in (*readers, "wc -c < {}", "true || sed -n 1p app.log {}"):
            with pytest.raises(Refused, match=r"readable|regular file"):
                await run(form.format(name), guarded)


async def test_a_recursive_search_leaves_them_out_and_says_so(run, guarded):
    for line in ("grep -ra -e HUSH -e 磁盘", "grep -R -e HUSH -e 磁盘", "zgrep -r -e HUSH -e 磁盘 ."):
        result = await run(line, guarded)
        assert result.stdout.removeprefix("./") == "web/access.log:GET /b 磁盘\n"
        assert "left out" in result.text
    assert (await run("grep -rl GET . --exclude-dir=web --include='*.log'", guarded)).stdout == "./app.log\n"
    assert (await run("echo GET | grep -r GET --include=none", guarded)).exit_code == 1


async def test_names_and_sizes_are_listed_anywhere(run, guarded):
    result = await run("cd .. && ls -A . logs && stat -c %s outside", guarded)
    assert ".env\n" in result.stdout and result.stdout.endswith("5\n")
    with pytest.raises(Refused, match="outside the readable folders"):
        await run("cd .. ; cat outside", guarded)


async def test_a_root_of_everything_still_hides_processes(make, run):
    with pytest.raises(Refused):
        await run(f"cat /proc/{os.getpid()}/cmdline", make(COMMAND_ROOTS="/"))


async def test_a_chat_reads_its_own_uploads_only(make, run, tmp_path):
    for chat in "12":
        (tmp_path / f"data/{chat}/text").mkdir(parents=True)
        (tmp_path / f"data/{chat}/text/error.txt").write_text(f"chat {chat}\n")
    commands, mine = make(protected=[tmp_path / "data"], COMMAND_ROOTS=str(tmp_path)), tmp_path / "data/1"
    for line in ("cat error.txt", f"cat {mine}/text/error.txt", "cat err*", f"grep -rh chat {mine}/text"):
        assert (await run(line, commands, uploads=f"{mine}/text")).stdout == "chat 1\n"
    for line in ("cat data/2/text/error.txt", f"cat {mine}/text/../uploads.duckdb"):
        with pytest.raises(Refused, match="never readable"):
            await run(line, commands, uploads=f"{mine}/text")


async def test_a_matched_name_cannot_become_an_option(run, root):
    (root / "--output=x").write_text("line\n")
    assert (await run("sort *=x")).stdout == "line\n"


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_VISITS"])
async def test_expansion_is_bounded(run, monkeypatch, limit):
    monkeypatch.setattr(listing, limit, 2)
    with pytest.raises(Refused, match="more than 2"):
        await run("ls *")


async def test_without_landlock_only_what_can_be_checked_runs(make, run, launcher):
    launcher.landlock = 0
    assert "no Landlock" in make().confinement and "no Landlock" in (await make().notices())[0]
    assert (await run("awk '/WARN/ {print $1, $NF}' app.log")).stdout == "10:02 90\n"
    assert (await run("ps aux --sort=-rss && ps -ef && ps -eo pid,comm")).exit_code == 0
    for line in ("awk '{n++} END {print n}' app.log", "ps -ex", "zcat app.log.1"):
        with pytest.raises(Refused):
            await run(line)


async def test_a_search_follows_links_inside_the_roots_or_says_that_it_did_not(run, root):
    (root / "web/linked").symlink_to("../app.log")
    (root / "web/loop").symlink_to(".")
    assert (await run("grep -Rc WARN web")).stdout == "web/access.log:0\nweb/linked:1\n"
    assert "grep -R follows" in (await run("grep -r WARN web")).text


async def test_a_bare_name_means_the_upload_and_says_so(run, root, tmp_path):
    (uploads := tmp_path / "uploads").mkdir()
    for name in ("app.log", "access.log"):
        (uploads / name).write_text("uploaded\n")
    for line in ("cat app.log", "cat < app.log"):
        result = await run(line, uploads=str(uploads))
        assert result.stdout == "uploaded\n" and "./app.log" in result.notes[0]
    for line in ("cat ./app.log", "cat *.log", "grep -rh .", "cd web && cat access.log"):
        assert "uploaded" not in (await run(line, uploads=str(uploads))).stdout
    assert "upload" in (await run("cat *.log", uploads=str(uploads))).notes[0]
    assert "GET" in (await run("cat app.log", uploads=str(uploads), watch=True)).stdout
