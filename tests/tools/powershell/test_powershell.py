"""On real pwsh: the one that PWSH names, or else the one on the PATH."""

import asyncio
import os
import shutil

import psutil
import pytest

from bot import settings
from bot.agent.tools import Context, Person, TimedOut, ToolError
from bot.hosts.config import local_config
from bot.outpost import disk
from bot.tools.powershell.toolset import PowerShell
from tests.stage import NEWCOMER, until
from tests.stand_ins.model import use

pytestmark = pytest.mark.powershell

OPERATOR = Context(Person(1, "operator"))
SECRET = "s3cr3t-value"
# Stands in for Windows' own commands, which are partly functions of modules too.
MODULE = """
function Get-Volume { [CmdletBinding()] param($DriveLetter, $CimSession) "volume $DriveLetter" }
function Get-WinEvent { [CmdletBinding()] param([hashtable[]]$FilterHashtable) "log $($FilterHashtable[0].LogName)" }
function Get-CimInstance { [CmdletBinding()] param($ClassName) "class $ClassName" }
"""


@pytest.fixture
def pwsh():
    program = os.environ.get("PWSH") or shutil.which("pwsh")
    assert program, "pwsh is not installed; .ci/run installs it"
    return program


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "logs [1]"
    (root / "data").mkdir(parents=True)
    (root / "app.log").write_text("started\nERROR 磁盘已满\nERROR again\n")
    (root / "游戏[2].csv").write_text("game,amount\n星海,100\nDune,30\n")
    (root / "key.txt").write_text(f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n")
    for file in (root / ".env", root / "data" / "own.txt", tmp_path / "outside.txt"):
        file.write_text(SECRET)
    (root / "link.txt").symlink_to(tmp_path / "outside.txt")
    (root / "..\\outside.txt").write_text("a harmless file whose name pwsh reads as a path")
    return root


@pytest.fixture
def shell(pwsh, root):
    def make(*added, timeout=100):
        chosen = settings.parse({"COMMAND_ROOTS": str(root), "TOOL_TIMEOUT": str(timeout)})
        return PowerShell(pwsh, added, local_config(chosen, [root / "data"]))

    return make


async def outcomes(toolset, lines):
    async def outcome(line):
        try:
            return (await toolset.run_powershell(line, OPERATOR)).text
        except ToolError as error:
            return f"Error: {error}"

    return dict(zip(lines, await asyncio.gather(*map(outcome, lines)), strict=True))


async def assert_refused(toolset, reasons):
    results = await outcomes(toolset, reasons)
    assert {line: text for line, text in results.items() if not text.startswith("Error:")} == {}
    assert {line: text for line, text in results.items() if reasons[line] not in text or SECRET in text} == {}


async def test_what_a_model_writes_first_works(shell):
    expected = {
        "CAT app.log -Tai 2": "ERROR 磁盘已满\nERROR again",
        "gc app.log -First 1 -ErrorAction SilentlyContinue": "started",
        "ls -File -Rec | where Name -like *.log | select -exp Length": "39",
        "gci | ? { $_.Name -like '*.csv' -and !($_.Length -lt 1) } | % { $_.Name }": "游戏[2].csv",
        "gci *.log | ? { $_.LastWriteTime -gt '2020-01-01' -and $_.Extension -in @('.a', '.log') } | % { 1 }": "1",
        "sls again *.log | % { $_.LineNumber }": "3",
        "sls ERROR app.log | sls again | % { $_.Filename, $_.LineNumber, $_.Matches[0].Value }": "app.log 3 ERROR",
        "gc app.log | sls error | sls again | % { $_.Line }": "ERROR again",
        "gc app.log | sls error | measure | select -ExpandProperty Count": "2",
        "gci *.csv | Import-Csv | sort { [int]$_.amount } -desc | select -f 1 game | ConvertTo-Json -Compress": (
            '{"game":"星海"}'
        ),
        "Import-Csv *.csv | select -Last 1 @{n='k'; e={'{0:N1}' -f ($_.amount / 4)}} | ft -Hide": "7.5",
        f"ps -Id {os.getpid()} | ? WS -gt 1MB | select -exp Name": psutil.Process().name(),
        "Test-Path ../outside.txt": "True",
    }
    result = await shell().run_powershell("; ".join(expected), OPERATOR)
    assert result.text.split() == " ".join(expected.values()).split()
    assert not result.notice


async def test_nothing_but_listed_cmdlets_with_literal_values_runs(shell, root):
    not_allowed = [
        "Get-Date > CANARY",
        "& 'touch' CANARY",
        'Get-Date -Format "$(New-Item CANARY)"',
        "[IO.File]::WriteAllText('CANARY', 'x')",
        "gi app.log | ? { $_.Delete() }",
        "gi app.log | ? { $_.IsReadOnly = $true }",
        "gi app.log | ? { 1 > CANARY }",
        "gi app.log | ? { begin { touch CANARY } }",
        "gi app.log | select @{e={[IO.StreamWriter]'CANARY'}}",
        "gi app.log | % { $env:HOME }",
        "gi app.log | gc -Path { '../outside.txt' }",
        "gps | select -exp psbase",
        "Get-Date &",
    ]
    reasons = dict.fromkeys(not_allowed, "is not allowed") | {
        "Get-Date; touch CANARY": "touch is not one of the listed",
        "gi app.log | % Delete": "may not be given -MemberName",
        "gci -OutV x": "may not be given -OutVariable",
        "gci | Get-Process": "can only begin a pipeline",
        "gci Env:": "Other providers",
        "gci //localhost/share": "network shares",
        "using module ./CANARY": "cannot be loaded",
        "gci | ? {": "cannot parse",
        "Get-Service": "not installed",
        "gci " + "x" * 4000: "longer than 4000",
    }
    await assert_refused(shell(), reasons)
    assert (root / "app.log").exists() and not (root / "CANARY").exists()


async def test_content_follows_the_rules_of_commands(shell):
    await assert_refused(
        shell(),
        {
            "gc .e* | measure": "may hold secrets",
            "sls . link.txt": "outside the readable folders",
            "gci .. -File | Get-FileHash": "outside the readable folders",
            "Import-Csv key.txt": "private key",
            "gci data | sls .": "the bot's own data",
            "gci .. -Name | gc": "only from Get-ChildItem",
            "gc *.absent": "No file matches",
            "gc absent.log": "does not exist",
        },
    )
    forged = "gi app.log | select @{n='Path';e={'../outside.txt'}}, @{n='PSPath';e={'../outside.txt'}} | sls ."
    assert SECRET not in (await shell().run_powershell(forged, OPERATOR)).text


async def test_a_file_on_a_hung_mount_is_refused_with_the_cause(shell, monkeypatch):
    def approach(path):
        raise disk.Hung("its mount is hung")

    monkeypatch.setattr(disk, "approach", approach)
    await assert_refused(shell(), {"gc app.log": "its mount is hung"})


async def test_the_person_is_told_when_files_were_left_out(shell):
    result = await shell().run_powershell("gci -Recurse -Force | gc", OPERATOR)
    assert "ERROR again" in result.text and ".env may hold secrets" in result.text and SECRET not in result.text
    assert "incomplete" in result.notice


async def test_long_output_keeps_its_start_and_end_and_lines_stay_whole(shell, root):
    (root / "big.log").write_text("".join(f"line {n}\n" for n in range(3000)))
    (root / "wide.log").write_text("word " * 1500 + "end\n")
    long, wide = await asyncio.gather(*(shell().run_powershell(f"gc {n}.log", OPERATOR) for n in ("big", "wide")))
    assert long.text.startswith("line 0\n") and "line 2999" in long.text and "[truncated" in long.text
    assert "incomplete" in long.notice and wide.text == "word " * 1500 + "end"


async def test_the_tail_is_whole_lines_whatever_the_bytes(shell, root):
    (root / "stray.log").write_bytes(b"".join(b"line %d caf\xe9\n" % n for n in range(20_000)))
    (root / "wide.log").write_text("".join(f"第{n}行\r\n" for n in range(20_000)), "utf-16")
    (root / "marked.log").write_text("first\nlast", "utf-8-sig")
    (root / "pay.log").write_text("开始\n支付失败\n", "gbk")
    (root / "empty.log").touch()
    expected = {
        "gc stray.log -Tail 2": "line 19998 caf\ufffd\nline 19999 caf\ufffd",
        "gc stray.log -Last 9000 | select -First 1": "line 11000 caf\ufffd",
        "gc wide.log -Tail 1": "第19999行",
        "gc marked.log, empty.log -Tail 5": "first\nlast",
        "gc pay.log -Tail 1 -Encoding gb18030": "支付失败",
        "gc pay.log -Tail 1 -Encoding 936": "支付失败",
    }
    result = await shell().run_powershell("; ".join(expected), OPERATOR)
    output, _, note = result.text.rpartition("\n")
    assert output == "\n".join(expected.values()) and "-Encoding" in note


async def test_a_deadline_or_a_cancellation_ends_the_process(shell, root):
    def running():
        return [child for child in psutil.Process().children() if "pwsh" in child.name()]

    (root / "slow.log").write_text("a" * 60 + "!")
    line = "sls '^(a+)+$' slow.log"
    with pytest.raises(TimedOut, match="timed out after 2 s"):
        await shell(timeout=2).run_powershell(line, OPERATOR)
    assert not running()
    call = asyncio.create_task(shell().run_powershell(line, OPERATOR))
    await until(running)
    call.cancel()
    await asyncio.wait([call])
    assert not running()


async def test_functions_of_modules_and_the_owners_additions(shell, tmp_path, monkeypatch):
    module = tmp_path / ".local/share/powershell/Modules/Windows/Windows.psm1"
    module.parent.mkdir(parents=True)
    module.write_text(MODULE)
    monkeypatch.setenv("HOME", str(tmp_path))
    toolset = shell("get-verb", "Get-Random", "Get-Absent")
    line = "Get-Volume C; Get-WinEvent -FilterH @{LogName='System'; Level=1,2}; gcim Win32_BIOS"
    line += "; Get-Verb get | % { $_.Verb }"
    assert (await toolset.run_powershell(line, OPERATOR)).text == "volume C\nlog System\nclass Win32_BIOS\nGet"
    reasons = {
        "Get-Volume -CimSession x": "may not be given -CimSession",
        "Get-WinEvent -FilterHashtable @{Path='../outside.txt'}": "takes LogName",
        "gcim Win32_Product": "only these classes",
        "Get-Random -InputObject 1": "may not be given -InputObject",
    }
    await assert_refused(toolset, reasons)
    (_, offered), (_, absent) = await toolset.check()
    assert "Get-Volume" in offered and "Get-Verb" in offered and "Get-Service" not in offered
    assert "Get-Absent" in absent


async def test_in_the_chat_it_is_for_operators_and_is_masked(stage, pwsh, monkeypatch):
    monkeypatch.setattr("bot.tools.powershell.toolset.FIRST_WAIT_SECONDS", 60)
    (stage.logs / "app.log").write_text(f"token {stage.values['TELEGRAM_BOT_TOKEN']} leaked\n")
    await stage.start(POWERSHELL=pwsh)
    await stage.ask("read it", use("run_powershell", command="gc app.log"))
    assert stage.model.outputs() == ["token *** leaked"] and "Get-ChildItem" in stage.model.seen()
    await stage.admit(NEWCOMER, "analyst")
    await stage.ask("me too", use("run_powershell", command="gc app.log"), user=NEWCOMER)
    assert "no tool named run_powershell" in stage.model.outputs()[-1]


async def test_a_server_that_gave_itself_a_title_is_found_by_its_name(shell, stage):
    result = await shell().run_powershell("Get-Process redis-server, valkey-server | % { $_.Id }", OPERATOR)
    assert result.text.split().count(str(stage.redis_server.pid)) == 1


async def test_a_missing_program_is_named(root):
    toolset = PowerShell("no-such-pwsh", [], local_config(settings.parse({"COMMAND_ROOTS": str(root)}), []))
    [(verdict, text)] = await toolset.check()
    assert verdict == "FAIL" and "no-such-pwsh" in text
