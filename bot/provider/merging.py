"""Joins the pieces of a provider's own fields, such as its thinking, so that they can be sent back as they came."""

import json
from io import StringIO
from typing import Any

from bot.display.blocks import well_formed

_PIECEWISE = {"reasoning_content", "reasoning", "refusal", "text", "summary"}  # other strings arrive whole


def merge(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if isinstance(value, str) and key in _PIECEWISE:
            whole.setdefault(key, StringIO()).write(value)  # adding strings would copy all so far for each delta
        elif isinstance(value, dict):
            merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            for item in value:
                _extend(whole.setdefault(key, []), item)
        elif value == "":
            whole.setdefault(key, value)
        elif value is not None:
            whole[key] = value


def as_json(whole: dict[str, Any]) -> dict[str, Any]:
    """What was merged, as plain values that can be stored."""
    text = json.dumps(whole, ensure_ascii=False, default=StringIO.getvalue)
    return dict(json.loads(well_formed(text)))


def _extend(items: list[Any], item: Any) -> None:
    """Joins the fragments of one block of `reasoning_details`."""
    if not _is_fragment(item):
        items.append(item)
        return
    if not items or not _continues(items[-1], item):
        items.append({})
    merge(items[-1], item)


def _is_fragment(item: Any) -> bool:
    return isinstance(item, dict) and "index" in item and "data" not in item  # encrypted data arrives whole


def _continues(last: Any, item: dict[str, Any]) -> bool:
    return _is_fragment(last) and last["index"] == item["index"] and last.get("type") == item.get("type")
