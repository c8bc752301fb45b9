"""A toolset is one capability: all that the bot needs to know of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bot.agent.tools import Context, Tool

Finding = tuple[Literal["ok", "note", "FAIL"], str]


@dataclass(frozen=True)
class Recalled:
    text: str = ""  # for the model
    notice: str = ""  # for the person: what could not be read


class Toolset:
    title = ""  # in `doctor`
    secrets: Sequence[str] = ()

    def tools(self, context: Context) -> Sequence[Tool]:
        """Those that this person may use. It is asked before each call, so it does no I/O."""
        return ()

    def example(self, context: Context) -> str:
        """The key of a question that /help suggests to this person, if there is one."""
        return ""

    async def prompt(self, context: Context) -> str:
        """Its lines of the system prompt. They rarely change, so that the provider's cache lasts."""
        return ""

    async def recall(self, context: Context, topics: Sequence[str]) -> Recalled:
        """What the model should know for this one turn. A topic is a question, or one of the turn's alerts."""
        return Recalled()

    async def start(self) -> None:
        """May raise SetupError."""

    async def stop(self) -> None:
        """Also called if `start` was not."""

    async def check(self) -> list[Finding]:
        """Tries the capability for real, without `start`. May raise SetupError or ToolError."""
        return []
