import asyncio
import contextlib
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from bot import outpost, sandbox
from bot.outpost.protocol import Refused
from bot.settings import SetupError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


def running(*names):
    found = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if child.name() in names and child.status() != psutil.STATUS_ZOMBIE:
                found.append(child)
    return found


async def test_log_questions_get_a_shells_answers(run, root):
    for line in [
        "grep ERROR app.log | cut -d' ' -f4 | sort | uniq -c | sort -rn | head -1",
        "awk '$5 >= 500 {sum += $6; n++} END {print sum / n}' app.log",
        "sed -n '/10:01/,/10:02/p' app.log",
        "zcat *.gz | tail -n +1",
        "grep ERROR app.log | tac; tac app.log 'two words.txt'; tac < app.log; true | tac",
        "grep -rl GET --exclude-dir=web/ --include='*.log'",
        "zgrep -c ERROR app.log*",
        "zgrep absent app.log*",
        "grep -rn GET . --include='*.log' | sort",
        "sort -t, -k2,2n 'two words.txt'",
        "find . -type f \\( -name '*.log' -o -size +1M \\) | sort",
        "/usr/bin/du -s web",
        "seq 1 1000000000 | head -2",
        "[ -d web ] && echo '--- yes ---'",
    ]:
        shell = subprocess.run(["bash", "-c", line], capture_output=True, text=True, cwd=root, env={"LANG": "C.UTF-8"})
        result = await run(line)
        assert (result.stdout, result.exit_code) == (shell.stdout, shell.returncode), line


@linux_only
async def test_diagnostics_see_the_real_host(run, root):
    me = os.getpid()
    with socket.create_server(("127.0.0.1", 0)) as server, open(root / "gone.log", "w") as file:
        os.remove(file.name)
        for line, expected in {
            f"ps -o pid= -p {me}": str(me),
            f"ss -tlnp | grep :{server.getsockname()[1]}": f"pid={me},",
            "lsof +L1 | grep gone.log": f" {me} ",
            "free -m; top -bn1 | head -1": "load average",
            "cat /proc/meminfo /proc/net/dev /proc/mounts /etc/os-release": "MemTotal",
            "df -h /": "Mounted on",
            f"lsof -nP -iTCP:{server.getsockname()[1]} -sTCP:LISTEN": f" {me} {server.fileno()} TCP 127.0.0.1:",
            f"lsof -ti :{server.getsockname()[1]}": f"{me}\n",
            f"cat /proc/{me}/limits /proc/{me}/status": "Max open files",
            "getent hosts localhost": "localhost",
        }.items():
            result = await run(line)
            assert expected in result.stdout and "[stderr]" not in result.text, line


@linux_only
async def test_the_largest_deleted_file_is_listed_first(run, root):
    with open(root / "small.log", "w") as small, open(root / "large.log", "w") as large:
        for file, size in ((small, 9), (large, 1000)):
            file.truncate(size)
            os.remove(file.name)
        rows = (await run(f"lsof +L1 | grep {root}")).stdout.splitlines()
    assert [row.split()[3] for row in rows] == ["1000", "9"]


async def test_a_failure_is_a_result(run):
    result = await run("echo out; ls absent")
    assert result.stdout == "out\n" and result.exit_code > 0 and not result.truncated
    assert re.fullmatch(r"out\n\[stderr\]\nls: .*absent.*\n\[exit code \d\]", result.text)
    assert (await run("cat")).text == "(no output)"
    assert "totals may be too low" in (await run("du -s web absent 2>/dev/null | sort -h")).text


async def test_nothing_runs_unless_the_whole_line_passes(run):
    for line, reason in {
        "sleep 100; touch x": "not an allowed",
        "./ls": "not an allowed",
        "sudo ls": "Leave it",
    }.items():
        with pytest.raises(Refused, match=reason):
            await run(line)


async def test_long_output_keeps_whole_lines_from_both_ends(run, root):
    result = await run("seq 1000000 1200000")
    lines = result.text.splitlines()
    assert result.truncated and len(result.text) < 12_000 and (lines[0], lines[-1]) == ("1000000", "1200000")
    assert [line[:10] for line in lines if len(line) != 7] == ["[truncated"]
    (root / "one-line").write_text("token=abcdefghijklm " * 3001)
    assert set(re.sub(r"\[.*\]", "", (await run("cat one-line")).text).split()) == {"token=abcdefghijklm"}


async def test_the_deadline_keeps_the_output_and_leaves_nothing(make, run, root):
    await run("true")
    line = """echo first; awk 'BEGIN {print "held"; fflush(); while (1) n++}' | grep held; echo never"""
    result = await run(line, make(TOOL_TIMEOUT="1"))
    assert result.status == "timed_out" and re.search(r"(?s)stopped after 1 s.*first\nheld$", result.text)
    await until(lambda: not running("awk", "grep"))


async def test_cancelling_leaves_no_process_or_descriptor(run, root):
    await run("true")
    before = psutil.Process().num_fds()
    task = asyncio.create_task(run("sleep 100 | cat | wc -l"))
    await until(lambda: len(running("sleep", "cat", "wc")) == 3)
    task.cancel()
    await until(lambda: task.done() and not running("sleep", "cat", "wc"))
    assert psutil.Process().num_fds() <= before


async def test_the_description_is_short_and_complete(make, root):
    commands = make(COMMAND_ACTIONS="mkdir done; absent-program now", COMMAND_ROOTS=f"{root},/absent")
    description = commands.details
    assert len(description.encode()) < 1200
    assert all(part in description for part in ("df, du", str(root), "mkdir done"))
    assert len([notice for notice in await commands.notices() if "absent" in notice]) == 2


async def test_an_action_runs_only_when_approved_and_exact(make, run, root):
    commands = make(COMMAND_ACTIONS="mkdir 'new folder'")
    asked = await run('mkdir  "new folder"', commands)
    assert (asked.status, asked.text) == ("needs_approval", "mkdir 'new folder'")
    for line in ("mkdir 'new folder' other", "mkdir new folder", "/bin/mkdir 'new folder'"):
        with pytest.raises(Refused, match=r"not an allowed.*mkdir 'new folder'"):
            await run(line, commands, approval="a1")
    with pytest.raises(Refused, match="send it alone"):
        await run("mkdir 'new folder' && ls", commands, approval="a1")
    assert not (root / "new folder").exists()
    assert (await run("mkdir 'new folder'", commands, approval="a1")).exit_code == 0
    assert (root / "new folder").is_dir()
    assert (await run("mkdir 'new folder'", commands, approval="a1")).status == "unknown"
    failed = await run("mkdir 'new folder'", commands, approval="a2")
    assert (failed.status, failed.exit_code) == ("done", 1) and "exists" in failed.text


@linux_only
async def test_an_action_is_unconfined_but_has_no_secrets(make, run, monkeypatch):
    monkeypatch.setenv("LLM_API_KEY", "dummy-key")
    commands = make(COMMAND_ACTIONS="env; grep NoNewPrivs /proc/self/status; seq 100000")
    assert "dummy-key" not in (await run("env", commands, approval="a")).text
    inherited = (await run("grep NoNewPrivs /proc/self/status", commands, approval="b")).stdout
    assert inherited in Path("/proc/self/status").read_text()
    result = await run("seq 100000", commands, approval="c")
    assert result.truncated and result.stdout.startswith("1\n") and result.stdout.endswith("\n100000\n")


async def test_an_action_has_its_own_timeout(make, run, root):
    result = await run("sleep 100", make(COMMAND_ACTIONS="sleep 100", ACTION_TIMEOUT="0.2"), approval="a")
    assert result.status == "timed_out" and "may have taken effect" in result.text
    assert not running("sleep", "cat", "wc")


async def test_an_action_outlives_the_bot(root):
    action = ("sh", "-c", "touch started; until [ -e go ]; do sleep 0.02; done; echo still here && touch finished")
    script = "import asyncio; from bot.outpost.acting import run_action as run; "
    with subprocess.Popen([sys.executable, "-c", f"{script}asyncio.run(run({action}, {str(root)!r}, 60))"]) as bot:
        await until((root / "started").exists)
        bot.kill()
    (root / "go").touch()
    await until((root / "finished").exists)


@pytest.mark.parametrize(
    "entry",
    ["a | b", "a && b", "a > b", "a 2>&1", "rm *.log", "./a", "A=1 b", "a 'b", "a $B", "kill {pid}", "{name} a"],
)
async def test_a_bad_action_stops_the_start(make, entry):
    with pytest.raises(SetupError, match="COMMAND_ACTIONS"):
        make(COMMAND_ACTIONS=entry)


async def test_an_action_takes_only_values_of_its_kinds(make, run):
    actions = """echo restart {nginx, app.v2}; echo job-{int}; echo to {name};"""
    actions += """echo -c "end({int}, 'x')"; echo '{"a":1,"b":2}'"""
    commands = make(COMMAND_ACTIONS=actions)
    assert "echo restart {nginx,app.v2}; echo job-{int}" in commands.details
    for line in (
        "echo restart app.v2",
        "echo job-42",
        "echo to a@2.b",
        """echo -c "end(7, 'x')\"""",
        """echo '{"a":1,"b":2}'""",
    ):
        asked = await run(line, commands)
        assert (asked.status, asked.text) == ("needs_approval", line)
    for rest in (
        "restart appxv2",
        "restart nginxapp",
        "job-٤",
        "job-",
        "job-1 2",
        "to --help",
        "to ../a",
        "to 'a b'",
        "to 'a\n'",
    ):
        assert (await run(f"echo {rest}", commands)).status == "done"  # the ordinary, confined echo


async def test_an_action_runs_with_no_room_for_its_output_but_not_unrecorded(make, run, root, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/absent")
    assert (await run("echo freed", make(COMMAND_ACTIONS="echo freed"), approval="a")).stdout == "freed\n"
    with pytest.raises(Refused, match="could not be recorded"):
        await run("mkdir x", make(COMMAND_ACTIONS="mkdir x", POCKETOPS_HOME=str(root / "app.log")), approval="b")
    assert not (root / "x").exists()


async def test_a_flood_from_one_chat_does_not_hold_up_another(run, root):
    flood = [asyncio.create_task(run("sleep 100", asker="a")) for _ in range(40)]
    await until(lambda: len(running("sleep", "cat", "wc")) >= 24)
    assert (await run("echo mine", asker="b")).stdout == "mine\n" and not any(task.done() for task in flood)
    for task in flood:
        task.cancel()
    await asyncio.wait(flood)


def test_a_host_needs_only_the_standard_library():
    for file in [*Path(outpost.__file__).parent.rglob("*.py"), *Path(sandbox.__file__).parent.rglob("*.py")]:
        for module in re.findall(r"^ *(?:from|import) ([\w.]+)", file.read_text(), re.MULTILINE):
            standard = module.split(".")[0] in sys.stdlib_module_names - {"tomllib"}
            assert standard or module.startswith(("bot.outpost", "bot.sandbox")), f"{file.name}: {module}"
