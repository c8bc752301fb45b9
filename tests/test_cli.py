import asyncio
import os
import pty
import socket
import stat
from pathlib import Path

from bot import settings
from bot.cli.service import unit
from bot.cli.service.systemd import has_systemd
from bot.cli.setup import set_up
from bot.hosts.login import CONFIGURATION_FOLDERS
from tests.databases import free_port
from tests.stage import OWNER, until
from tests.stand_ins.model import KEY, Step, use
from tests.stand_ins.telegram import TOKEN

CLOCK = "What time is it on the server? Call read_clock."


def calls_the_clock(body):
    return use("read_clock") if body["messages"][-1]["content"] == CLOCK else Step("noon")


async def converse(stage, keyboard, dialogue):
    read = 0
    for prompt, answer in dialogue:
        await until(lambda prompt=prompt, read=read: prompt in stage.output[read:])
        read = len(stage.output)
        await asyncio.to_thread(os.write, keyboard, f"{answer}\n".encode())


async def test_missing_settings_are_all_named(stage):
    code, printed = await stage.run(TELEGRAM_BOT_TOKEN=None, LLM_API_KEY=None)
    assert code == 1 and "TELEGRAM_BOT_TOKEN" in printed and "LLM_API_KEY" in printed and "Traceback" not in printed


async def test_no_secret_reaches_a_debug_log_the_chat_or_the_model(stage):
    secrets = [TOKEN.partition(":")[2], KEY, "database-password"]
    (stage.logs / "app.log").write_text(" ".join(secrets))
    (stage.folder / ".env").write_text("MAX_ROUND=3")
    process = await stage.launch(LOG_LEVEL="debug", DATABASE_URL=f"postgres://me:{secrets[2]}@127.0.0.1:9/shop")
    await stage.say("/trace on", "Trace is on")
    await stage.ask("look", use("run_command", command="cat app.log"), use("query_db", sql="select 1"))
    stage.model.script("again", Step(f"bad request from {KEY}", status=400))
    await stage.say(f"my key is {KEY}\nagain", "refused the request")
    process.terminate()
    assert await process.wait() == 0
    everything = f"{stage.output} {stage.telegram.texts(OWNER)} {stage.model.requests}"
    assert "Did you mean MAX_ROUNDS" in everything and not [secret for secret in secrets if secret in everything]


async def test_doctor_passes_a_sound_set_up(stage):
    stage.model.default = calls_the_clock
    code, printed = await stage.run("doctor")
    assert code == 0, printed
    assert all(f"ok    {part}:" in printed for part in ("Telegram", "Redis", "Model", "Databases", "Commands"))


async def test_doctor_gives_each_failure_its_fix(stage):
    await stage.redis.config_set("maxmemory-policy", "allkeys-lru")
    await stage.redis.config_set("appendonly", "no")
    code, printed = await stage.run("doctor", TELEGRAM_BOT_TOKEN="7001:wrong", DATABASE_URL="mysql://me@127.0.0.1:9/x")
    fixes = ["@BotFather", "appendonly yes", "noeviction", "made no tool call", "Check DATABASE_URL"]
    failures = [line for line in printed.splitlines() if line.startswith("FAIL")]
    assert code == 1 and all(fix in line for fix, line in zip(fixes, failures, strict=True)), printed


async def test_on_a_terminal_setup_tries_each_answer_then_the_bot_starts(stage):
    stage.model.default = calls_the_clock
    (stage.folder / ".env").write_text("# mine\nMAX_ROUNDS=3")
    stage.sql("create table buyers (phone text)")
    keyboard, terminal = pty.openpty()
    unset = dict.fromkeys(["TELEGRAM_BOT_TOKEN", "LLM_API_KEY", "LLM_BASE_URL", "COMMAND_ROOTS", "DATABASE_URL"])
    found = [Path(folder) for folder in CONFIGURATION_FOLDERS if os.access(folder, os.R_OK)]
    await stage.launch(stdin=terminal, **unset)
    dialogue = [
        ("Bot token", "7001:wrong"),
        ("Bot token", TOKEN),
        ("Proxy", ""),
        ("address", f"{stage.url}/v1"),
        ("Model [", ""),
        ("API key", KEY),
        ("Folders", "/no/such/folder"),
        ("Folders", str(stage.logs)),
        *([("Also the configuration", "y")] if found else []),
        ("Database (", str(stage.folder / "absent.db")),
        ("Database (", str(stage.folder / "shop.db")),
        ("look personal: *.phone", "y"),
        ("Take alerts", ""),
        ("Sample each host", ""),
        ("outside monitor", ""),
        *([("service", "n")] if has_systemd() else []),
    ]
    await converse(stage, keyboard, dialogue)
    await stage.say("/run cat app.log", "disk is full")
    os.close(keyboard)
    os.close(terminal)
    saved = settings.load({}, stage.folder / ".env")
    assert (saved.telegram_bot_token, saved.llm_api_key, saved.max_rounds) == (TOKEN, KEY, 3)
    assert saved.command_roots == (stage.logs, *found) and saved.database_urls["main"].endswith("shop.db")
    assert saved.database_hide == ("*.phone",)
    assert stat.S_IMODE((stage.folder / ".env").stat().st_mode) == 0o600
    assert "Telegram rejected" in stage.output and "sent to the model's provider" in stage.output


def test_one_part_is_added_later_with_only_its_own_questions(tmp_path, monkeypatch, capsys):
    file, port = tmp_path / ".env", free_port()
    file.write_text(f"TELEGRAM_BOT_TOKEN={TOKEN}\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        typed = ["alerts", "y", str(taken.getsockname()[1]), "", "y", str(port), "https://bot.example.com", "n"]
        monkeypatch.setattr("builtins.input", lambda _: typed.pop(0))
        monkeypatch.setattr("getpass.getpass", lambda _: "")
        monkeypatch.setattr("sys.stdin.isatty", lambda: True)
        monkeypatch.setattr("bot.cli.setup.has_systemd", lambda: False)
        set_up(file)
    set_up(file, "monitoring")
    saved = {"ALERT_LISTEN": str(port), "ALERT_URL": "https://bot.example.com", "RECORD_SECONDS": "0"}
    assert not typed and settings.gather({}, file) == {"TELEGRAM_BOT_TOKEN": TOKEN, **saved}
    assert "Cannot listen there" in capsys.readouterr().out


def test_the_service_gets_what_only_the_shell_had_and_keeps_it(tmp_path):
    file, earlier, mcp = tmp_path / ".env", tmp_path / "service.env", tmp_path / "mcp.json"
    file.write_text("LLM_API_KEY=saved\nMAX_ROUNDS=3\nLLM_MODEL=old")
    shell = {
        "MAX_ROUNDS": "3",
        "LLM_MODEL": "new",
        "DATABASE_URL_HR": "hr.db",
        "OPENAI_API_KEY": "unused",
        "EDITOR": "vi",
    }
    assert unit.settings_only_in_the_shell(shell, file) == {"LLM_MODEL": "new", "DATABASE_URL_HR": "hr.db"}
    mcp.write_text('{"env": {"TOKEN": "${TICKETS:-none}"}}')
    carried = {"https_proxy": "http://me:it's $x@proxy", "TICKETS": "a\nb"}
    earlier.write_text(unit.environment_text(unit.service_environment(shell | carried, earlier, mcp)))
    assert unit.service_environment({"PATH": "/bin"}, earlier, None) == carried | {"PATH": "/bin"}
    text = unit.unit_text("ops", Path("/home/ops/100% bot"), ["/a $b/python", 'my "bot".py'])
    assert "=/home/ops/100%% bot\n" in text and '"/a $$b/python" "my \\"bot\\".py"\n' in text


async def test_the_example_adds_a_tool(stage):
    (stage.folder / "reports").mkdir()
    (stage.folder / "reports" / "june.pdf").write_bytes(b"%PDF")
    await stage.launch(program=[str(Path(__file__).parent.parent / "examples" / "send_report.py")])
    await stage.ask("the report", use("send_report", name="../shop.db"), use("send_report", name="june.pdf"))
    assert stage.model.outputs() == ["Error: there is no such report. Choose from: june.pdf.", "Sent june.pdf."]
    assert [(sent["filename"], sent["data"]) for sent in stage.telegram.calls("sendDocument")] == [
        ("june.pdf", b"%PDF")
    ]


async def test_libraries_that_came_with_mcp_are_not_loaded_until_asked_for(stage):
    (stage.folder / "program.py").write_text(
        "import sys, bot\n"
        "def loaded() -> str:\n"
        "    'Says what is loaded.'\n"
        "    before = 'cryptography' in sys.modules, 'click' in sys.modules\n"
        "    import click, cryptography\n"
        "    return f'loaded: {before}'\n"
        "bot.main(tools=[loaded])"
    )
    await stage.launch(program=("program.py",))
    await stage.say("/trace on", "Trace is on")
    await stage.ask("look", use("loaded"))
    await stage.shown("loaded: (False, False)")
