"""Reasoning and tool-call markup that some models leave in their text."""

import re

# A tag right after a backtick is being talked about, not used.
_THINKING = re.compile(r"(?<!`)<(think|thinking|thought)>.*?(?:</\1>|\Z)", re.DOTALL)
_UNOPENED_THINKING = re.compile(r"\A.*(?<!`)</think>", re.DOTALL)
_CALL = re.compile(r"(?<!`)</?(?:tool_call|function_calls|function=|[|｜\s]{1,4}(?:DSML|tool[▁_]call))")
_BARE_CALL = re.compile(r'\{\s*"name"\s*:\s*"\w+"\s*,\s*"(?:arguments|parameters)"\s*:')
_FENCE = re.compile(r"(```[^\n`]*+\n\s*+)(.*?```)", re.DOTALL)
_QUOTED = "\ud800"  # stands in for <; well-formed text cannot hold it


def split_markup(content: str) -> tuple[str, bool]:
    """Returns the text that a person may see, and whether a tool call was written out after it."""
    if _BARE_CALL.match(content.lstrip()):
        return "", True
    if "<" not in content:
        return content.strip(), False
    # A tag in a fenced log or file is quoted, unless the block is itself a call.
    content = _FENCE.sub(lambda code: code[0] if _CALL.match(code[2]) else code[0].replace("<", _QUOTED), content)
    text = _UNOPENED_THINKING.sub("", _THINKING.sub("", content))
    call = _CALL.search(text)
    return text[: call.start() if call else None].strip().replace(_QUOTED, "<"), call is not None
