"""`pocketops setup`: asks for what is needed, tries it, and writes .env."""

import asyncio
import getpass
import os
import sys
from collections.abc import Callable
from pathlib import Path

from dotenv import set_key

from bot import settings as configuration
from bot.cli.checks import try_database, try_model, try_token
from bot.display.tables import printable
from bot.hosts.login import CONFIGURATION_FOLDERS
from bot.masking import Secrets
from bot.settings import Settings, SetupError

Answers = dict[str, str]
ASKED = ("TELEGRAM_BOT_TOKEN", "TELEGRAM_PROXY", "LLM_BASE_URL", "LLM_MODEL", "LLM_API_KEY", "COMMAND_ROOTS")


def set_up(file: Path) -> None:
    if not sys.stdin.isatty():
        raise SetupError("`pocketops setup` needs a terminal. Without one, copy .env.example to .env and fill it in.")
    known = configuration.gather(os.environ, file)
    _settings({name: value for name, value in known.items() if name not in ASKED})  # no answer would mend those
    print("Enter keeps what is in brackets. Secrets are not shown as you type.")
    try:
        for step in (_telegram, _model, _folders, _database):
            answers = _until_it_works(step, known)
            known |= answers
            _write(file, answers)  # step by step, so that a later slip loses nothing
    except EOFError:
        raise SetupError("Setup was left unfinished. Run `pocketops setup` to go on.") from None
    print(f"Saved in {file.absolute()}, which only you can read.")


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
    username, _ = asyncio.run(try_token(_settings(known | answers)))
    print(f"✓ That is @{username}.")


def _model(known: Answers, answers: Answers) -> None:
    present = _settings(known)
    _ask(known, answers, "LLM_BASE_URL", "Model provider's address", present.llm_base_url)
    _ask(known, answers, "LLM_MODEL", "Model", present.llm_model)
    same_provider = answers["LLM_BASE_URL"] == present.llm_base_url  # a key never goes to another's address
    key = present.llm_api_key if same_provider else ""
    _ask({}, answers, "LLM_API_KEY", "API key (`none` for a local server)", key, secret=True)
    try:
        settings = _settings(known | {"LLM_API_KEY": ""} | answers)
        if not settings.llm_api_key:
            answers.clear()
            print("No key: only /sql and /run will work until you run `pocketops setup` again.")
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
    if absent := [str(root) for root in _settings(known | answers).command_roots if not root.is_dir()]:
        raise SetupError(f"Not a folder: {', '.join(absent)}")
    roots = _settings(known | answers).command_roots
    found = [each for each in CONFIGURATION_FOLDERS if os.access(each, os.R_OK) and Path(each) not in roots]
    if found and _agrees(f"Also the configuration in {', '.join(found)}?"):
        answers["COMMAND_ROOTS"] = ",".join([*map(str, roots), *found])


def _database(known: Answers, answers: Answers) -> None:
    answers.clear()  # so that Enter leaves a URL that failed
    print("A database is a URL such as postgres://reader:password@host/shop or mysql://…, or a SQLite file's path.")
    _ask(
        {}, answers, "DATABASE_URL", f"Database (Enter {'keeps it' if 'DATABASE_URL' in known else 'skips'})", "", True
    )
    if answers:
        personal = asyncio.run(try_database(settings := _settings(known | answers)))
        print("✓ The database answers.")
        if personal and _agrees(f"These columns look personal: {printable(', '.join(personal))}. Never read them?"):
            answers["DATABASE_HIDE"] = ", ".join([*settings.database_hide, *personal])


def _agrees(question: str) -> bool:
    return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")


def _ask(known: Answers, answers: Answers, name: str, label: str, default: str = "", secret: bool = False) -> None:
    default = answers.get(name) or known.get(name) or default
    shown = "keep" if secret and default else Secrets(Settings()).mask(default)
    typed = (getpass.getpass if secret else input)(f"{label} [{shown}]: " if shown else f"{label}: ")
    if value := typed.strip().strip("'\"") or default:
        answers[name] = value


def _settings(values: Answers) -> Settings:
    return configuration.parse({name: value for name, value in values.items() if value})


def _write(file: Path, answers: Answers) -> None:
    try:
        file.touch(0o600)
        file.chmod(0o600)
        for name, value in answers.items():
            set_key(file.resolve(), name, value, encoding="utf-8")
    except OSError as error:
        raise SetupError(f"Cannot write {file.absolute()}: {error.strerror}.") from None
