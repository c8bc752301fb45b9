"""What a reader makes of one entry of a body, and the helpers that readers share."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

from bot.display.decoding import plain_lines
from bot.store.alerts import AlertState, Severity

Fields = dict[str, Any]
PLACES = "instance", "host", "hostname", "node"
TEXTS = "summary", "text", "message", "msg", "description", "body", "content"
_WARNINGS = "warning", "warn", "minor", "average", "medium", "moderate", "low", "p3", "p4", "警告", "一般"
_INFOS = "info", "information", "informational", "notice", "none", "debug", "p5", "信息", "提醒", "通知"


@dataclass
class Claim:
    """An alert as its sender put it: neither masked nor cut."""

    identity: object  # the same each time that this alert is sent
    name: str
    lines: list[str] = field(default_factory=list)
    host: str = ""
    labels: Fields = field(default_factory=dict)
    state: AlertState = "firing"
    severity: Severity = "critical"
    note: str = ""  # the key of the bot's own words on its state
    check: str = ""
    link: str = ""
    link_is_meant: bool = False  # its token is there for the chat to use
    reminder: bool = False
    will_end: bool = False
    started: float | None = None
    ended: float | None = None

    def only_informs(self) -> Self:
        """For a test, or a word from the sender about itself: nothing is wrong, and no end will come."""
        self.state = "once"
        self.severity = "info"
        return self


def severity_of(value: object) -> Severity:
    """Any other word, or none, is critical."""
    word = words(value).lower()
    if word in _WARNINGS:
        return "warning"
    if word in _INFOS:
        return "info"
    return "critical"


def words(value: object) -> str:
    if isinstance(value, str):
        return plain_lines(value).strip()
    if value is None:
        return ""
    return json.dumps(value, ensure_ascii=False)


def take(fields: Fields, *names: str) -> str:
    """Removes and returns the first of these that is there."""
    for name in names:
        if name in fields:
            return words(fields.pop(name))
    return ""


def part(fields: Fields, name: str) -> Fields:
    """A copy of the object under this name; empty if there is none."""
    value = fields.get(name)
    return dict(value) if isinstance(value, dict) else {}


def objects(value: object) -> list[Fields]:
    if not isinstance(value, list):
        return []
    return [each for each in value if isinstance(each, dict)]


def parsed(text: object) -> Fields:
    """The JSON object that a string holds; empty if it holds none."""
    try:
        value = json.loads(text, strict=False) if isinstance(text, str) else None
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def time_of(value: Any) -> float | None:
    """From ISO, which is in UTC unless it has an offset, or from seconds since 1970."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else datetime.fromtimestamp(value, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        return None
    if not 2000 < moment.year < 3000:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
