"""Catches figures with nothing behind them. A model may say that it ran a query, and invent the result."""

import re
from collections.abc import Sequence

from bot.agent.messages import Message, Output, Reply, split_turns, steps

_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|^[ \t]*\d+[.)、](?!\d)", re.DOTALL | re.MULTILINE)
_FIGURE = re.compile(r"(?<![\w.,/-])\d[\d,]*+(?:\.\d++)?(?![\w/-]|\.\d)", re.ASCII)  # not part of a name, like web-1
_NUMBER = re.compile(r"\d++(?:,\d{3})*+(?:\.\d++)?", re.ASCII)


def unsupported(answer: str, history: Sequence[Message]) -> bool:
    """Whether no call of its turn succeeded, and it states a figure that neither a person nor a tool gave earlier."""
    stated = {figure.replace(",", "") for figure in _FIGURE.findall(_NOT_PROSE.sub(" ", answer))}
    record = steps(split_turns(history)[-1])
    if not stated or any(output and not output.failed and call.name != "get_schema" for call, output in record):
        return False
    sources = (
        each for each in history if not isinstance(each, Reply) and not (isinstance(each, Output) and each.failed)
    )
    return not stated <= {number.replace(",", "") for each in sources for number in _NUMBER.findall(each.text)}
