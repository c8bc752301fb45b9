"""What a server returned, as text for the model and pictures for the person."""

import base64
import json
from typing import Any

from mcp import types

from bot.agent.tools import Result, ToolError
from bot.display.blocks import Attachment
from bot.display.texts import say

MAX_PICTURES = 10
MAX_CHARS = 100_000  # far more than the toolbox shows, so this cut never shows half a secret
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def read_result(name: str, result: types.CallToolResult, language: str) -> Result:
    """It takes time in step with the result's size, so call it in a thread."""
    parts = []
    pictures: list[Attachment] = []
    notice = ""
    for content in result.content:
        item = content.resource if isinstance(content, types.EmbeddedResource) else content
        if isinstance(item, types.TextContent | types.TextResourceContents):
            parts.append(item.text[:MAX_CHARS])
        elif isinstance(item, types.ResourceLink):
            parts.append(f"[link: {item.uri}]")
        elif isinstance(item, types.ImageContent) and item.mime_type in _PICTURES and len(pictures) < MAX_PICTURES:
            ending = item.mime_type.removeprefix("image/")
            pictures.append(Attachment(f"{name}-{len(pictures) + 1}.{ending}", base64.b64decode(item.data)))
            parts.append("[a picture, which the person is shown and you are not]")
        else:
            parts.append(f"[{item.mime_type or 'binary'} content, left out]")
            notice = say(language, "mcp_left_out", tool=name)

    structured = result.structured_content
    if structured is not None and not _is_repeated(structured, parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    text = "\n".join(parts)[:MAX_CHARS]
    if result.is_error:
        raise ToolError(f"{name} failed:\n{text}")
    return Result(text or "(no output)", pictures, notice=notice)


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """A server may repeat its structured content as text, or only sum it up there."""
    values = [_value(text) for text in texts]
    if structured in values:
        return True
    # The SDKs wrap whatever is no object as {"result": …}, and give a list as one text for each item.
    if not isinstance(structured, dict) or list(structured) != ["result"]:
        return False
    wrapped = structured["result"]
    return wrapped in texts or wrapped in values or wrapped in (texts, values)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
