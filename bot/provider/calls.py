"""Joins streamed pieces into tool calls, however a provider numbers, names and repeats them."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from bot.agent.messages import Call
from bot.display.blocks import clip, well_formed
from bot.provider.merging import as_json, merge


@dataclass(frozen=True)
class CallPiece:
    """Any part of it may be missing."""

    index: int | None
    id: str
    name: str
    arguments: str
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Partial:
    index: int | None
    id: str = ""
    name: str = ""
    texts: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.texts)

    def is_ended_by(self, piece: CallPiece) -> bool:
        """Some providers repeat the name in every piece of a call, and some give several calls one id."""
        if not (piece.name and self.name):
            return False
        if piece.name != self.name:
            return True
        # The two cheap tests spare a parse of all the arguments for each piece. The letters are those of "null".
        may_have_ended = bool(self.texts) and self.texts[-1].rstrip()[-1:] in "}l"
        may_begin = piece.arguments.lstrip()[:1] in "{n"
        return may_have_ended and may_begin and _object(self.arguments) is not None


class Calls:
    def __init__(self) -> None:
        self._calls: list[_Partial] = []

    def __len__(self) -> int:
        return len(self._calls)

    def add(self, piece: CallPiece) -> None:
        call = self._continued_by(piece)
        repeated = self._repeated_by(piece, call)
        if repeated:
            merge(repeated.extra, piece.extra)
            return
        if call is None or call.is_ended_by(piece):
            call = _Partial(piece.index)
            self._calls.append(call)
        call.id = call.id or piece.id
        call.name = call.name or piece.name
        if piece.arguments:
            call.texts.append(piece.arguments)
        merge(call.extra, piece.extra)

    def finished(self, cut_off: bool) -> tuple[Call, ...]:
        return tuple(_finished(call, cut_off) for call in self._calls if not self._is_echo(call))

    def _at(self, index: int | None) -> list[_Partial]:
        return [call for call in self._calls if index is None or call.index == index]

    def _continued_by(self, piece: CallPiece) -> _Partial | None:
        same_place = self._at(piece.index)
        for call in reversed(same_place):
            if piece.id in ("", call.id) or not call.id:
                return call
        if piece.name or not self._calls:
            return None
        return (same_place or self._calls)[-1]  # with no name it is a continuation, whatever its index and id say

    def _repeated_by(self, piece: CallPiece, continued: _Partial | None) -> _Partial | None:
        """Some proxies send a whole call again and again."""
        if _object(piece.arguments) is None:
            return None
        if not piece.name:
            return continued if continued and continued.arguments == piece.arguments else None
        for call in self._calls:
            is_same = piece.index in (None, call.index) or piece.id == call.id
            if is_same and call.name == piece.name and call.arguments == piece.arguments:
                return call
        return None

    def _is_echo(self, call: _Partial) -> bool:
        """A closing piece that only repeats a finished call's head."""
        if call.texts:
            return False
        twins = [other for other in self._calls if other.index == call.index and other.name == call.name]
        return any(twin.texts and call.id in ("", twin.id) for twin in twins)


def _object(text: str) -> str | None:
    """The text, if it is a JSON object."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if value is None:  # Llama writes null for a call with no arguments
        return "{}"
    return text if isinstance(value, dict) else None


def _finished(call: _Partial, cut_off: bool) -> Call:
    written = well_formed(call.arguments).strip() or "{}"
    arguments = _object(written)
    fault = ""
    if cut_off:
        fault = "not run: your reply was cut off at its length limit. Call again, more briefly."
    elif not arguments:
        fault = f"the arguments were not a JSON object: {clip(written, 200)}. Call again with one."
    name = re.sub(r"[^\w-]", "_", call.name[:64], flags=re.ASCII) or "unnamed"  # providers check names in history
    return Call(well_formed(call.id), name, arguments or "{}", fault, as_json(call.extra))
