"""The tools of a program that calls `main(tools=[…])`."""

from collections.abc import Callable, Sequence
from typing import Any

from bot.agent.tools import Context, Tool, tool_of
from bot.agent.toolset import Toolset
from bot.settings import SetupError

Functions = Sequence[Callable[..., Any]]


class Added(Toolset):
    def __init__(self, functions: Functions) -> None:
        self._tools = [tool_of(function) for function in functions]
        names = [tool.name for tool in self._tools]
        for name in names:
            if names.count(name) > 1:
                raise SetupError(f"There are two tools named {name}.")

    def tools(self, context: Context) -> Sequence[Tool]:
        return self._tools if context.person.operates else ()
