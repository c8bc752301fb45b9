"""Turns a server's tool names and schemas into plain ones for the providers."""

import itertools
import re
import zlib
from collections.abc import Container
from functools import reduce
from typing import Any

MAX_NAME, MAX_DEPTH, MAX_NODES = 64, 10, 2000
_KEPT = {"type", "description", "enum", "default", "required", "minimum", "maximum"}


def tool_name(server: str, tool: str, taken: Container[str]) -> str:
    name = re.sub(r"^(?=[^A-Za-z])", "mcp_", re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{tool}"))
    if len(name) > MAX_NAME or name in taken or not (server + tool).isascii():
        return f"{name[: MAX_NAME - 9]}_{zlib.crc32(ascii((server, tool)).encode()):08x}"
    return name


def plain_schema(root: dict[str, Any]) -> dict[str, Any]:
    """An object with its references written out. It may accept more than the original, which the server enforces."""
    nodes = itertools.count()

    def plain(node: Any, trail: tuple[str, ...]) -> dict[str, Any]:
        if not isinstance(node, dict) or len(trail) > MAX_DEPTH or next(nodes) > MAX_NODES:
            return {}
        schema = {key: value for key, value in node.items() if key in _KEPT and value is not None}
        trail = (*trail, reference := str(node.get("$ref", "")))
        parts = [part for key in ("anyOf", "oneOf", "allOf") for part in _typed(node.get(key), list)]
        if reference.startswith("#/") and trail.count(reference) == 1:
            parts = [reduce(lambda at, step: _typed(at, dict).get(step), reference.split("/")[1:], root)]
        if choices := [plain(part, trail) for part in parts if part != {"type": "null"}]:
            schema = (choices[0] if len(choices) == 1 else {"anyOf": choices}) | schema
        if "const" in node:
            schema["enum"] = [node["const"]]
        if "array" in str(node.get("type")):
            schema["items"] = plain(node.get("items"), trail)
        if properties := _typed(node.get("properties"), dict):
            schema["properties"] = {name: plain(each, trail) for name, each in properties.items()}
        return schema

    top = plain(root, ())  # providers refuse alternatives there, so their properties are pooled
    pooled = {name: each for part in [*top.get("anyOf", []), top] for name, each in part.get("properties", {}).items()}
    required = [name for name in pooled if name in _typed(top.get("required"), list)]
    return {"type": "object", "properties": pooled} | ({"required": required} if required else {})


def _typed(value: Any, kind: type) -> Any:
    return value if isinstance(value, kind) else kind()
