"""What the person is told about a file."""

from bot.display.blocks import clip
from bot.display.texts import say

MAX_EXAMPLES = 8


class BadFile(Exception):
    """The file cannot be read. `key` names the text that says why."""

    def __init__(self, key: str, **values: object) -> None:
        self.key = key
        self.values = values


class ReportNotes:
    """Doubts and changes, one line for each kind. A kind is the key of its text."""

    def __init__(self, language: str) -> None:
        self.language = language
        self._examples: dict[str, dict[str, None]] = {}

    def add(self, key: str, example: str) -> None:
        one_line = clip(" ".join(example.split()), 100)
        self._examples.setdefault(key, {})[one_line] = None

    def add_row(self, key: str, number: int, cells: list[str]) -> None:
        text = clip(" | ".join(filter(None, cells)), 60)
        self.add(key, say(self.language, "upload_row", number=number, text=text))

    def extend(self, other: "ReportNotes") -> None:
        for key, examples in other._examples.items():
            self._examples.setdefault(key, {}).update(examples)

    def lines(self) -> list[str]:
        return [
            "• " + say(self.language, key, examples=self.some(list(examples), MAX_EXAMPLES, "; "))
            for key, examples in self._examples.items()
        ]

    def some(self, items: list[str], limit: int, separator: str) -> str:
        shown = items[:limit]
        if len(items) > limit:
            shown.append(say(self.language, "upload_more", count=len(items) - limit))
        return separator.join(shown)
