"""JSON lines: which of their fields make the pattern, and how one is shown."""

import json
import re
from typing import Any

from bot.outpost.digest import traces

_TIMES = ("time", "timestamp", "@timestamp", "ts", "asctime", "datetime", "time_local", "time_iso8601")
_LEVELS = ("level", "severity", "levelname", "lvl", "log.level", "level_name")
_MESSAGES = ("msg", "message", "event", "log", "@message", "text")
_ERRORS = ("error", "err", "exception", "exc_info", "stack", "stack_trace", "stacktrace", "error.message", "reason")
_OUTCOMES = ("status", "result", "outcome", "state", "logger", "action")
_LEVEL_NUMBERS = {10: "trace", 20: "debug", 30: "info", 40: "warn", 50: "error", 60: "fatal"}


def record_in(line: bytes) -> dict[str, Any] | None:
    if not line.endswith(b"}"):
        return None
    own = line[traces.relay_end(line) :]
    if not own.startswith(b"{"):
        return None
    try:
        record: dict[str, Any] = json.loads(own.decode(errors="surrogateescape"), strict=False)
    except (ValueError, RecursionError):
        return None
    return record


def has_message(record: dict[str, Any]) -> bool:
    return any(record.get(name) for name in (*_MESSAGES, *_ERRORS))


def gist(line: bytes) -> bytes:
    """What decides a line's pattern. Of a JSON line with a message, the other fields are only its details."""
    record = record_in(line)
    if not record or not any(name in record for name in _MESSAGES):
        return line
    return line[: traces.relay_end(line)] + _encoded([*_words(record), *_pairs(record, [*_ERRORS, *_OUTCOMES])])


def readable(line: bytes) -> bytes:
    """A JSON line with its message first, since it may be cut, and with Chinese as itself."""
    record = record_in(line)
    if not record:
        return line
    words = [*_words(record), *_pairs(record, [*_ERRORS])]
    details = {name: record[name] for name in record if name not in (*_TIMES, *_LEVELS, *_MESSAGES, *_ERRORS)}
    if details:  # they stay JSON, in which a credential is masked whole, whatever it holds
        words.append(_text(details))
    return line[: traces.relay_end(line)] + _encoded(words)


def _words(record: dict[str, Any]) -> list[str]:
    levels = [record[name] for name in _LEVELS if name in record]
    words = [_LEVEL_NUMBERS.get(level, str(level)) if isinstance(level, int) else str(level) for level in levels]
    return words + [_text(record[name]) for name in _MESSAGES if name in record]


def _pairs(record: dict[str, Any], names: list[str]) -> list[str]:
    pairs = []
    for name in names:
        if record.get(name) in (None, ""):
            continue
        text = _text(record[name])
        if " " in text and isinstance(record[name], str):
            text = json.dumps(text, ensure_ascii=False)
        pairs.append(f"{name}={text}")
    return pairs


def _text(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    first, *trace = _encoded([value]).strip().split(b"\n")
    kept = [first, *traces.condensed(trace)]
    return b" | ".join(line.strip() for line in kept).decode(errors="surrogateescape")


def _encoded(words: list[str]) -> bytes:
    text = re.sub("[\ud800-\udc7f\udd00-\udfff]", "?", " ".join(words))  # half of a pair, which JSON can spell
    return text.encode(errors="surrogateescape")
