"""Finds settings that were written down but have no effect. No message quotes a value, which may be a secret."""

import difflib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from bot.settings import DATABASE, NAMES, PROVIDERS, Settings, gather, read_env_file

_ALIASES = {"DEFAULT_MODEL": "LLM_MODEL"} | {
    f"{provider}_{part}": f"LLM_{part}" for provider in PROVIDERS for part in ("API_KEY", "BASE_URL")
}
_KNOWN = [*NAMES, *_ALIASES, "DATABASE_URL"]
_FAMILY = re.compile("(LLM|TELEGRAM|TRANSCRIBE|DATABASE|COMMAND|ALERT|POCKETOPS)_")
_ENVIRONMENT_ONLY = re.compile("(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|TZ")
_IDLE_WITHOUT = {
    "TELEGRAM_WEBHOOK_SECRET": "TELEGRAM_WEBHOOK_URL",
    "TELEGRAM_WEBHOOK_LISTEN": "TELEGRAM_WEBHOOK_URL",
    "LLM_FALLBACK_EXTRA_BODY": "LLM_FALLBACK_MODEL",
    "TRANSCRIBE_MODEL": "TRANSCRIBE_BASE_URL",
    "ALERT_URL": "ALERT_LISTEN",
    "METRICS_HEADERS": "METRICS_URL",
    "POWERSHELL_CMDLETS": "POWERSHELL",
}


def ignored(settings: Settings, environment: Mapping[str, str], file: Path) -> Iterator[str]:
    values = gather(environment, file)
    lines = [(name, value) for name, value in read_env_file(file) if value]
    for name, value in lines:
        if _ENVIRONMENT_ONLY.fullmatch(name) and not {name, name.lower()} & environment.keys():
            yield f"{name} in {file} is ignored: it counts only in the environment."
        elif is_setting(name) and value != values.get(name):
            winner = "the environment" if environment.get(name, "").strip() else "a later line"
            yield f"{name} in {file} is ignored: {winner} gives it another value."
        elif is_setting(name) and re.search(r"\$\{\w+\}", value):
            yield f"{name} in {file} is taken as it is written: ${{…}} is not expanded."
    written = dict(lines)
    for name in values:
        if is_setting(name):
            yield from _without_effect(name, values, settings, name in written)
        elif name.startswith("DATABASE_URL"):
            yield f"{name} is ignored: write DATABASE_URL_ and a name of letters, digits and _."
        elif name in written or _FAMILY.match(name.upper()):  # the environment is full of other programs' names
            if close := difflib.get_close_matches(name.upper(), _KNOWN, 1, 0.85):
                yield f"{name} is not a setting. Did you mean {close[0]}?"
            elif name in written and _FAMILY.match(name):
                yield f"{name} is not a setting."


def is_setting(name: str) -> bool:
    return name in _KNOWN or bool(DATABASE.fullmatch(name))


def _without_effect(name: str, values: Mapping[str, str], settings: Settings, written: bool) -> Iterator[str]:
    needed = _IDLE_WITHOUT.get(name)
    if needed and needed not in values:
        yield f"{name} is ignored without {needed}."
    main = _ALIASES.get(name)
    if main and (written or not settings.llm_api_key):
        used = getattr(settings, main.lower())
        if not (used and values[name].startswith(used)):  # an address loses its ending
            yield f"{name} is ignored. To use its value, set {main} to it."
    if name.endswith("_EXTRA_BODY"):
        for key in sorted(getattr(settings, name.lower()).keys() & {"messages", "tools", "stream"}):
            yield f'"{key}" in {name} is ignored: the bot sets it.'
