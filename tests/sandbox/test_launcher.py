import asyncio
import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from bot.sandbox import confine
from bot.sandbox.launcher import MAX_JOBS, ChildError, ChildTimeout, Launcher, Sandbox

FUNCTIONS = "tests.sandbox.functions"
PROJECT = Path(__file__).parents[2]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Landlock and seccomp are Linux's")


@pytest.fixture
async def launcher(monkeypatch):
    monkeypatch.setenv("LLM_API_KEY", "dummy-key")
    async with Launcher() as launcher:
        yield launcher


def call(launcher, name, sandbox=None, timeout=30, on_note=None, **arguments):
    options = {"sandbox": sandbox or Sandbox(), "timeout": timeout, "preload": [FUNCTIONS], "on_note": on_note}
    return launcher.call(f"{FUNCTIONS}:{name}", arguments, **options)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def gone(pids):
    async with asyncio.timeout(10):
        while any(map(alive, pids)):
            await asyncio.sleep(0.01)


async def test_json_goes_in_and_out(launcher):
    value = {"text": "磁盘\n\ud800" * 200_000, "list": [1, None, 2.5]}
    assert await call(launcher, "echo", value=value) == value


async def test_more_calls_than_slots_each_get_their_own_result(launcher):
    numbers = list(range(MAX_JOBS * 3))
    assert await asyncio.gather(*(call(launcher, "echo", value=n) for n in numbers)) == numbers


async def test_failures_are_explained(launcher):
    with pytest.raises(ChildError, match=r"^no such table$"):
        await call(launcher, "fail", message="no such table")
    with pytest.raises(ChildError, match="larger than 16 MB"):
        await call(launcher, "text", mb=17)
    with pytest.raises(ChildError, match=r"died \(Abort"):
        await launcher.call("os:abort", {}, sandbox=Sandbox(), timeout=30)
    with pytest.raises(ChildError, match="No module named 'absent'"):
        await launcher.call("absent:f", {}, sandbox=Sandbox(), timeout=30, preload=["absent"])


@linux_only
async def test_memory_is_capped(launcher):
    assert await call(launcher, "allocate", Sandbox(memory_mb=100), mb=20) == 20 << 20
    with pytest.raises(ChildError, match=r"out of memory \(limit 100 MB\)"):
        await call(launcher, "allocate", Sandbox(memory_mb=100), mb=200)


async def test_the_launcher_holds_no_secrets_and_none_of_the_bot(launcher):
    found = await call(launcher, "surroundings")
    assert "dummy-key" not in str(found["environment"])
    assert not {"asyncio", "pydantic", "bot.settings"} & set(found["modules"])


async def test_a_timeout_kills_the_whole_group(launcher):
    await call(launcher, "echo", value=1)
    pids = []
    with pytest.raises(ChildTimeout):
        await call(launcher, "hang", timeout=1, on_note=pids.extend)
    assert len(pids) == 2
    await gone(pids)


async def test_cancelling_kills_the_whole_group(launcher):
    notes = asyncio.Queue()
    task = asyncio.create_task(call(launcher, "hang", on_note=notes.put_nowait))
    pids = await notes.get()
    assert all(map(alive, pids))
    task.cancel()
    await gone(pids)


async def test_a_child_goes_on_only_once_its_note_is_heard(launcher):
    heard = []

    def hear_late(pid):
        with contextlib.suppress(psutil.NoSuchProcess):  # until the child waits, or has ended without waiting
            while psutil.Process(pid).status() not in (psutil.STATUS_SLEEPING, psutil.STATUS_ZOMBIE):
                time.sleep(0.01)
        heard.append(time.time())

    assert await call(launcher, "time_after_note", on_note=hear_late) >= heard[0]


async def test_a_dead_launcher_is_replaced(launcher):
    first = (await call(launcher, "surroundings"))["launcher"]
    os.kill(first, signal.SIGKILL)
    await gone([first])
    assert (await call(launcher, "surroundings"))["launcher"] != first


def bot_process(body):
    script = f"""
import asyncio
import sys; sys.path.insert(0, {str(PROJECT)!r})
from bot.sandbox.launcher import *
from tests.sandbox.test_launcher import call
from bot.sandbox import kernel, landlock
async def main():
    {body}
asyncio.run(main())"""
    return subprocess.Popen(
        [sys.executable, "-uc", script], cwd=PROJECT, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


async def test_children_die_with_a_bot_that_is_killed():
    with bot_process("async with Launcher() as it: await call(it, 'hang', on_note=lambda pids: print(*pids))") as bot:
        pids = [int(pid) for pid in bot.stdout.readline().split()]
        pids.append(psutil.Process(pids[0]).ppid())
        bot.kill()
    await gone(pids)


@linux_only
def test_nothing_runs_if_confining_fails():
    # Landlock allows 16 layers. With all of them used, on a right that nothing needs, a child cannot add its own.
    body = """kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    ruleset = kernel.call("syscall", landlock.CREATE_RULESET, (1 << 11).to_bytes(8, "little"), 8, 0)
    for _ in range(16): kernel.call("syscall", landlock.RESTRICT_SELF, ruleset, 0)
    async with Launcher() as it: print(await call(it, "echo", value="ran"))"""
    stdout, stderr = bot_process(body).communicate()
    assert stdout == b"" and b"ChildError" in stderr and b"could not be confined" in stderr


@pytest.fixture(params=["this user", "an ordinary user"])
async def place(request, launcher):
    """A folder and a process that belong to the launcher's user, so that only the confinement protects them."""
    user = 65534 if request.param == "an ordinary user" and os.getuid() == 0 else None
    preload = [FUNCTIONS, "encodings.idna", *["tests.sandbox.as_nobody"] * bool(user)]
    found = await launcher.call(f"{FUNCTIONS}:surroundings", {}, sandbox=Sandbox(), timeout=30, preload=preload)
    assert found["uid"] == (user or os.getuid())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "open").mkdir()
        (folder / "open/file").write_text("data")
        (folder / "secret").write_text("dummy secret")
        (folder / "open/link").symlink_to("../secret")
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, found["uid"], -1)
        with subprocess.Popen(["sleep", "60"], user=user, group=user) as neighbour:
            yield folder, neighbour.pid
            neighbour.kill()


@linux_only
async def test_the_kernel_confines_a_function(launcher, place):
    folder, neighbour = place
    file, reading = f"{folder}/open/file", Sandbox(read=[f"{folder}/open"])

    async def can(what, target, sandbox=reading):
        return await call(launcher, "attempt", sandbox, what=what, target=target)

    assert await can("read", file) and await can("list", f"{folder}/open")
    assert await can("write", f"{folder}/open/new", Sandbox(write=[f"{folder}/open"]))
    attempts = [
        *(("read", f"{folder}/{name}") for name in ("secret", "open/link")),
        *(("read", f"/proc/{pid}/environ") for pid in (neighbour, os.getpid())),
        ("read", str(PROJECT / "pyproject.toml")),
        ("list", str(folder)),
        ("write", f"{folder}/open/other"),
        *((what, file) for what in ("write", "truncate", "remove", "chmod", "touch")),
        ("execute", "/usr/bin/true"),
        ("signal", neighbour),
        ("leave its group", None),
        ("kernel log", None),
    ]
    assert [attempt for attempt in attempts if await can(*attempt)] == []
    assert not await can("read", f"/proc/{neighbour}/environ", Sandbox(read=["/proc"]))
    capabilities, no_new_privileges, dumpable = await call(launcher, "privileges")
    assert (capabilities & ~confine.KEPT_CAPABILITIES, no_new_privileges, dumpable) == (0, 1, 0)
    assert ctypes.CDLL(None).prctl(3, 0, 0, 0, 0) == 0  # nor is the bot itself dumpable


@linux_only
async def test_sockets_open_only_when_granted(launcher, place):
    path = f"{place[0]}/socket"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.create_server(path, family=socket.AF_UNIX):
        os.chmod(path, 0o777)
        targets = {"tcp": tcp.getsockname()[1], "udp": tcp.getsockname()[1], "unix": path}
        for sandbox, expected in [
            (Sandbox(), []),
            (Sandbox(network=True), ["tcp", "udp"]),
            (Sandbox(unix_sockets=True), ["unix"]),
        ]:
            opened = [w for w, to in targets.items() if await call(launcher, "attempt", sandbox, what=w, target=to)]
            assert opened == expected


@linux_only
async def test_the_kernel_confines_a_shell_that_no_allowlist_has_seen(launcher, place):
    folder, neighbour = place
    programs = ["/bin/sh", "/bin/cat", "/bin/rm", "/bin/chmod"]
    file = folder / "open/file"
    identity = (file.stat().st_dev, file.stat().st_ino)
    checked = [(str(file), *identity), (f"{folder}/open/link", *identity)]  # as if swapped after it was checked
    sandbox = Sandbox(read=["/proc"], listable=["/"], execute=programs, checked=checked)

    async def succeeds(script):
        with open(os.devnull, "r+b") as null:
            options = {"streams": [null.fileno()] * 3, "folder": str(folder), "environment": {}, "timeout": 30}
            return await launcher.execute("/bin/sh", ["sh", "-c", script], sandbox=sandbox, **options) == 0

    assert await succeeds("cat open/file /proc/meminfo && rm --version && chmod --version")
    scripts = ["cat secret", "cat open/link", f"cat /proc/{neighbour}/environ", "echo >> open/file", ": > new"]
    scripts += ["rm open/file", "chmod 777 secret", f"kill -0 {neighbour}", "/bin/ls"]
    assert [script for script in scripts if await succeeds(script)] == []
