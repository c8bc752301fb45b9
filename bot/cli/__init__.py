"""The command line. Each command imports what it needs, since the SDKs are slow to load."""

import argparse
import asyncio
import contextlib
import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, cast, clear_overloads

from bot import settings as configuration
from bot.cli.ignored import ignored
from bot.masking import Secrets, start_logging
from bot.settings import Settings, SetupError

log = logging.getLogger(__name__)

_HINTS = {"TELEGRAM_BOT_TOKEN": "from @BotFather in Telegram", "LLM_API_KEY": "from your model's provider"}
_SETUP_PARTS = ("telegram", "model", "folders", "database", "alerts", "monitoring", "service")
# The MCP SDK installs these. The Redis, Telegram and HTTP clients would load them for features not used here.
_UNUSED_EXTRAS = {"click", "cryptography", "opentelemetry"}


def main(tools: Sequence[Callable[..., Any]] = ()) -> NoReturn:
    """Runs the `pocketops` command, with further tools. Each is a typed function with a docstring."""
    arguments = _parser().parse_args()
    try:
        sys.exit(_run(arguments, tools))
    except SetupError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        log.exception("Pocketops failed")  # through the log, which masks secrets
        sys.exit(1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pocketops", description="Ask your servers and databases from Telegram. With no command, runs the bot."
    )
    commands = parser.add_subparsers(dest="command", metavar="command")
    commands.add_parser("chat", help="talk to the bot in this terminal")
    ask = commands.add_parser("ask", help="print the answer to one question")
    ask.add_argument("question", nargs="+")
    ask.add_argument("--trace", action="store_true", help="also print each tool call and its result")
    ask.add_argument("--json", action="store_true", help="print one JSON object")
    commands.add_parser("doctor", help="check the set-up, and say how to fix it")
    setup = commands.add_parser("setup", help="ask for the settings, try them, and write .env")
    setup.add_argument("part", nargs="?", choices=_SETUP_PARTS, help="ask only about this")
    service = commands.add_parser("service", help="keep the bot running under systemd")
    install = service.add_subparsers(dest="verb", metavar="verb", required=True).add_parser(
        "install", help="install or restart the service, and update its hosts; run it again after an upgrade"
    )
    install.add_argument("--yes", action="store_true", help="ask nothing")
    _add_host_verbs(commands.add_parser("hosts", help="add, list, update or remove the hosts reached over SSH"))
    return parser


def _add_host_verbs(hosts: argparse.ArgumentParser) -> None:
    verbs = hosts.add_subparsers(dest="verb", metavar="verb")
    add = verbs.add_parser("add", help="set a host up through your own ssh")
    add.add_argument("name")
    add.add_argument("destination", help="as you would give it to ssh: an alias, user@host or ssh://user@host:port")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add.add_argument("--root", metavar="DIR", help="a folder that commands may read (default /var/log)", **repeated)
    add.add_argument("--action", metavar="TEMPLATE", help="a command that may run after a tap", **repeated)
    add.add_argument("--group", metavar="G", help="a group that it belongs to", **repeated)
    add.add_argument("--ssh-config", metavar="FILE", default="", help="in place of ~/.ssh/config")
    add.add_argument("--yes", action="store_true", help="ask nothing")
    verbs.add_parser("list", help="try each host")
    verbs.add_parser("update", help="send this release and its settings").add_argument("name", metavar="NAME|all")
    verbs.add_parser("remove", help="take the outpost and the key off a host").add_argument("name")


def _run(arguments: argparse.Namespace, tools: Sequence[Callable[..., Any]]) -> int:
    if arguments.command == "setup":
        _set_up(arguments.part)
        return 0
    settings = configuration.load()
    if arguments.command is None and not settings.telegram_bot_token:  # with no key, /sql and /run still work
        _require_terminal(settings)
        if _set_up(None):
            return 0
        settings = configuration.load()
    secrets = Secrets(settings)
    start_logging(_log_level(arguments.command, settings), secrets)
    for warning in ignored(settings, os.environ, Path(".env")):
        print(f"Warning: {warning}", file=sys.stderr)  # whatever the log's level
    if arguments.command == "hosts":
        from bot.cli.hosts import manage

        return manage(arguments, settings)
    if arguments.command == "service":
        from bot.cli.service.install import install

        return install(arguments.yes)

    if arguments.command == "doctor":
        with _importing_lightly():
            from bot.cli.doctor import examine

        return asyncio.run(examine(settings, secrets))
    if arguments.command in ("chat", "ask"):
        return _in_the_terminal(arguments, settings, secrets, tools)
    with _importing_lightly():
        from bot import app

    asyncio.run(app.serve(settings, secrets, tools))
    return 0


def _in_the_terminal(
    arguments: argparse.Namespace, settings: Settings, secrets: Secrets, tools: Sequence[Callable[..., Any]]
) -> int:
    with _importing_lightly():
        from bot.cli import terminal
        from bot.wiring.machine import terminal_assistant

    opening = terminal_assistant(settings, secrets, tools)
    if arguments.command == "chat":
        return terminal.chat(opening)
    question = " ".join(arguments.question)
    return asyncio.run(terminal.ask(opening, question, arguments.trace, arguments.json))


@contextlib.contextmanager
def _importing_lightly() -> Iterator[None]:
    hidden = _UNUSED_EXTRAS - sys.modules.keys()
    sys.modules.update(cast(Any, dict.fromkeys(hidden)))  # None makes an import fail
    gc.disable()  # the SDKs make thousands of lasting classes, which no collection need walk
    yield
    clear_overloads()  # they also declare thousands of signatures, which only a type checker reads
    gc.freeze()
    gc.enable()
    for name in hidden:
        del sys.modules[name]


def _log_level(command: str | None, settings: Settings) -> str:
    if command == "doctor":  # it prints the warnings as findings
        return "error"
    if command and settings.log_level == "info":
        return "warning"
    return settings.log_level


def _require_terminal(settings: Settings) -> None:
    if sys.stdin.isatty():
        return
    names = "".join(f"  {name}  {hint}\n" for name, hint in _HINTS.items() if not getattr(settings, name.lower()))
    raise SetupError(f"Missing settings:\n{names}Run `pocketops setup`, or put them in {Path('.env').absolute()}.")


def _set_up(part: str | None) -> bool:
    from bot.cli.setup import set_up

    return set_up(Path(".env"), part)
