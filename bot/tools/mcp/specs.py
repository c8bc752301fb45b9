"""Turns a server's tool names and schemas into plain ones for the providers."""

import re
import zlib
from collections.abc import Container
from typing import Any

MAX_NAME = 64
MAX_DEPTH = 10
MAX_NODES = 2000
_KEPT = {"type", "description", "enum", "default", "required", "minimum", "maximum"}

Schema = dict[str, Any]


def tool_name(server: str, tool: str, taken: Container[str]) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{tool}")
    if not name[0].isalpha():
        name = f"mcp_{name}"
    if len(name) <= MAX_NAME and name not in taken and (server + tool).isascii():
        return name
    checksum = zlib.crc32(ascii((server, tool)).encode())
    return f"{name[: MAX_NAME - 9]}_{checksum:08x}"


def plain_schema(root: Schema) -> Schema:
    """An object with its references written out. It may accept more than the original, which the server enforces."""
    top = _Simplifier(root).plain(root, trail=())
    properties: Schema = {}
    for part in [*top.get("anyOf", []), top]:  # providers refuse alternatives at the top, so theirs are pooled
        properties |= part.get("properties", {})
    schema = {"type": "object", "properties": properties}
    required = [name for name in properties if name in _list(top.get("required"))]
    if required:
        return schema | {"required": required}
    return schema


class _Simplifier:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._nodes = 0

    def plain(self, node: Any, trail: tuple[str, ...]) -> Schema:
        """`trail` has an entry for each node above this one: its reference, or ""."""
        if not isinstance(node, dict) or len(trail) > MAX_DEPTH or self._nodes > MAX_NODES:
            return {}
        self._nodes += 1
        parts = self._parts(node, trail)
        trail = (*trail, str(node.get("$ref", "")))
        choices = [self.plain(part, trail) for part in parts if part != {"type": "null"}]

        schema: Schema = {}
        if len(choices) == 1:
            schema = choices[0]
        elif choices:
            schema = {"anyOf": choices}
        schema |= {key: value for key, value in node.items() if key in _KEPT and value is not None}
        if "const" in node:
            schema["enum"] = [node["const"]]
        if "array" in str(node.get("type")):
            schema["items"] = self.plain(node.get("items"), trail)
        properties = _dict(node.get("properties"))
        if properties:
            schema["properties"] = {name: self.plain(each, trail) for name, each in properties.items()}
        return schema

    def _parts(self, node: Schema, trail: tuple[str, ...]) -> list[Any]:
        """What the node refers to, or else its alternatives. A reference is not followed inside itself."""
        reference = str(node.get("$ref", ""))
        if not reference.startswith("#/") or reference in trail:
            return [*_list(node.get("anyOf")), *_list(node.get("oneOf")), *_list(node.get("allOf"))]
        target: Any = self._root
        for step in reference.split("/")[1:]:
            target = _dict(target).get(step)
        return [target]


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _dict(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}
