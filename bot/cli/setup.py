"""`pocketops setup`: asks for what is needed, tries it, and writes .env."""

import asyncio
import getpass
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from bot import settings as configuration
from bot.cli.checks import try_database, try_model, try_token
from bot.cli.env_file import write_settings
from bot.cli.service.install import install
from bot.cli.service.systemd import has_systemd, service_state
from bot.display.tables import printable
from bot.hosts.login import CONFIGURATION_FOLDERS
from bot.masking import Secrets
from bot.settings import Settings, SetupError

Answers = dict[str, str]
# A wrong value of one of these does not stop the questions, since an answer may mend it.
ASKED = (
    "TELEGRAM_BOT_TOKEN",
    "TELEGRAM_PROXY",
    "LLM_BASE_URL",
    "LLM_MODEL",
    "LLM_API_KEY",
    "COMMAND_ROOTS",
    "ALERT_LISTEN",
    "ALERT_URL",
    "RECORD_SECONDS",
    "HEARTBEAT_URL",
)


def set_up(file: Path, part: str | None = None) -> bool:
    """Asks about one part, or all. Returns whether the bot was handed to the service."""
    if not sys.stdin.isatty():
        raise SetupError("`pocketops setup` needs a terminal. Without one, copy .env.example to .env and fill it in.")
    known = configuration.gather(os.environ, file)
    _settings({name: value for name, value in known.items() if name not in ASKED})
    try:
        if not part and "TELEGRAM_BOT_TOKEN" in known:
            part = _choose_part()
        if part == "service":
            return _install_service()
        print("Enter keeps what is in brackets. Secrets are not shown as you type.")
        for name in [part] if part else _PARTS:
            answers = _until_it_works(_PARTS[name], known)
            known |= answers
            write_settings(file, answers)  # step by step, so that a later slip loses nothing
        print(f"Saved in {file.absolute()}, which only you can read. `pocketops setup PART` changes one part later.")
        return _offer_service(is_whole=not part)
    except EOFError:
        raise SetupError("Setup was left unfinished. Run `pocketops setup` to go on.") from None


def _choose_part() -> str | None:
    while True:
        typed = input(f"Change which part? {', '.join(_PARTS)}, service [all]: ").strip().lower()
        if typed in ("", "all"):
            return None
        if typed in (*_PARTS, "service"):
            return typed


def _until_it_works(step: Callable[[Answers, Answers], None], known: Answers) -> Answers:
    answers: Answers = {}
    while True:
        try:
            step(known, answers)
            return answers
        except SetupError as error:
            print(f"✗ {error}")


def _telegram(known: Answers, answers: Answers) -> None:
    retrying = bool(answers)
    _ask(known, answers, "TELEGRAM_BOT_TOKEN", "Bot token (send /newbot to @BotFather)", secret=True)
    if retrying:
        answers.pop("TELEGRAM_PROXY", None)
        _ask(known, answers, "TELEGRAM_PROXY", "Proxy for Telegram, if it is blocked here (socks5://127.0.0.1:1080)")
    username, _ = asyncio.run(try_token(_about(known | answers, "TELEGRAM_")))
    print(f"✓ That is @{username}.")


def _model(known: Answers, answers: Answers) -> None:
    try:
        present = _about(known, "LLM_")
    except SetupError as error:
        print(f"✗ {error}")
        present = _about(known)
    _ask(known, answers, "LLM_BASE_URL", "Model provider's address", present.llm_base_url)
    _ask(known, answers, "LLM_MODEL", "Model", present.llm_model)
    same_provider = answers["LLM_BASE_URL"] == present.llm_base_url  # a key never goes to another's address
    key = present.llm_api_key if same_provider else ""
    _ask({}, answers, "LLM_API_KEY", "API key (`none` for a local server)", key, secret=True)
    try:
        settings = _about(known | {"LLM_API_KEY": ""} | answers, "LLM_")
        if not settings.llm_api_key:
            answers.clear()
            print("No key: only /sql and /run will work until you run `pocketops setup model`.")
        elif asyncio.run(try_model(settings)):
            print("✓ The model answers and calls tools.")
        else:
            print("! The model answers but made no tool call, so it may not be able to look anything up.")
    except SetupError:
        answers.pop("LLM_API_KEY", None)
        raise


def _folders(known: Answers, answers: Answers) -> None:
    print("Commands may read the files in these folders, and what they read is sent to the model's provider.")
    _ask(known, answers, "COMMAND_ROOTS", "Folders, separated by commas", "/var/log")
    roots = _about(known | answers, "COMMAND_").command_roots
    if absent := [str(root) for root in roots if not root.is_dir()]:
        raise SetupError(f"Not a folder: {', '.join(absent)}")
    found = [each for each in CONFIGURATION_FOLDERS if os.access(each, os.R_OK) and Path(each) not in roots]
    if found and _says_yes(f"Also the configuration in {', '.join(found)}?"):
        answers["COMMAND_ROOTS"] = ",".join([*map(str, roots), *found])


def _database(known: Answers, answers: Answers) -> None:
    answers.clear()  # so that Enter leaves a URL that failed
    print("A database is a URL such as postgres://reader:password@host/shop or mysql://…, or a SQLite file's path.")
    label = "Database (Enter keeps it)" if "DATABASE_URL" in known else "Database (Enter skips)"
    _ask({}, answers, "DATABASE_URL", label, secret=True)
    if not answers:
        return
    settings = _about(known | answers)
    personal = asyncio.run(try_database(settings))
    print("✓ The database answers.")
    if personal and _says_yes(f"These columns look personal: {printable(', '.join(personal))}. Never read them?"):
        answers["DATABASE_HIDE"] = ", ".join([*settings.database_hide, *personal])


def _alerts(known: Answers, answers: Answers) -> None:
    answers.clear()
    is_on = "ALERT_LISTEN" in known
    if not _says_yes("Take alerts from Alertmanager, Grafana or the like, and pings from cron jobs?", is_on):
        if is_on:
            answers["ALERT_LISTEN"] = ""
        return
    _ask(known, answers, "ALERT_LISTEN", "Listen at (0.0.0.0:9095 to hear other machines)", "127.0.0.1:9095")
    _ask(known, answers, "ALERT_URL", "The address that senders use, if a proxy stands before it")
    address = _about(known | answers, "ALERT_").alert_listen
    if address and answers["ALERT_LISTEN"] != known.get("ALERT_LISTEN"):  # the bot may hold the old one now
        _try_to_listen(*address)
    print("✓ Send /alerts new in the chat that should get them.")


def _try_to_listen(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise SetupError(f"Cannot listen there: {error.strerror}.") from None


def _monitoring(known: Answers, answers: Answers) -> None:
    answers.clear()
    was_on = known.get("RECORD_SECONDS") != "0"
    is_on = _says_yes("Sample each host once a minute, for its history and the standard checks?", was_on)
    if is_on != was_on:
        answers["RECORD_SECONDS"] = "60" if is_on else "0"
    label = "An outside monitor's ping address, to hear if the bot itself stops (Enter skips)"
    _ask(known, answers, "HEARTBEAT_URL", label, secret=True)
    _about(known | answers, "RECORD_", "HEARTBEAT_")
    if is_on:
        print("✓ Send /monitor on in the chat that should hear of full disks, failed units and the like.")


_PARTS = {
    "telegram": _telegram,
    "model": _model,
    "folders": _folders,
    "database": _database,
    "alerts": _alerts,
    "monitoring": _monitoring,
}


def _offer_service(is_whole: bool) -> bool:
    if not has_systemd():
        return False
    if service_state().is_installed:
        return _says_yes("Restart the service with these settings?") and _install_service()
    return is_whole and _says_yes("Keep the bot running as a systemd service?") and _install_service()


def _install_service() -> bool:
    if install(agreed=False):
        raise SetupError("Mend that, then run `pocketops service install` again.")
    return True


def _says_yes(question: str, default: bool = False) -> bool:
    typed = input(f"{question} [{'Y/n' if default else 'y/N'}] ").strip().lower()
    return typed in ("y", "yes") if typed else default


def _ask(known: Answers, answers: Answers, name: str, label: str, default: str = "", secret: bool = False) -> None:
    default = answers.get(name) or known.get(name) or default
    if default:
        shown = "keep" if secret else Secrets(Settings()).mask(default)
        label += f" [{shown}]"
    typed = getpass.getpass(f"{label}: ") if secret else input(f"{label}: ")
    if value := typed.strip().strip("'\"") or default:
        answers[name] = value


def _about(values: Answers, *prefixes: str) -> Settings:
    """Without the other parts' answers, so that a slip in one is not blamed on another for ever."""
    return _settings({name: value for name, value in values.items() if name not in ASKED or name.startswith(prefixes)})


def _settings(values: Answers) -> Settings:
    return configuration.parse({name: value for name, value in values.items() if value})
