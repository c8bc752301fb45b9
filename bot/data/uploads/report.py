"""What the person is told about a file."""

from bot.display.blocks import clip
from bot.display.texts import say

MAX_EXAMPLES = 8


class Refusal(Exception):
    def __init__(self, key: str, **values: object) -> None:
        self.key, self.values = f"upload_{key}", values


class Notes:
    """Doubts and changes, one line for each kind."""

    def __init__(self, language: str) -> None:
        self.language = language
        self._examples: dict[str, dict[str, None]] = {}

    def add(self, kind: str, example: str) -> None:
        self._examples.setdefault(kind, {})[clip(" ".join(example.split()), 100)] = None

    def add_row(self, kind: str, number: int, cells: list[str]) -> None:
        self.add(kind, say(self.language, "upload_row", number=number, text=clip(" | ".join(filter(None, cells)), 60)))

    def lines(self) -> list[str]:
        return [
            "• " + say(self.language, f"upload_{kind}", examples=self.some(list(examples), MAX_EXAMPLES, "; "))
            for kind, examples in self._examples.items()
        ]

    def some(self, items: list[str], limit: int, separator: str) -> str:
        more = [say(self.language, "upload_more", count=len(items) - limit)] if len(items) > limit else []
        return separator.join(items[:limit] + more)
