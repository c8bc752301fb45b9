import json
import random
import re

from bot.tools.mcp.specs import plain_schema, tool_name


def test_names_are_acceptable_and_distinct():
    names = []
    for server, tool in [
        ("a", "b.c"),
        ("a", "b/c"),
        ("监控", "q"),
        ("工单", "q"),
        ("1", "q"),
        ("s", "x" * 70),
        ("s", "x" * 71),
    ]:
        names.append(tool_name(server, tool, names))
    assert names[0] == "a_b_c" and len(set(names)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in names)


def test_references_are_written_out_and_noise_is_dropped():
    node = {"type": "object", "properties": {"title": {"const": "x"}, "next": {"$ref": "#/$defs/Node"}}}
    schema = {
        "$schema": "draft",
        "$defs": {"Node": node},
        "properties": {
            "node": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}], "default": None, "title": "Node"},
            "tags": {"type": "array", "description": "labels"},
            "anything": True,
        },
        "required": ["tags", "absent"],
    }
    properties = {
        "node": {"type": "object", "properties": {"title": {"enum": ["x"]}, "next": {}}},
        "tags": {"type": "array", "description": "labels", "items": {}},
        "anything": {},
    }
    assert plain_schema(schema) == {"type": "object", "properties": properties, "required": ["tags"]}


def test_alternatives_at_the_top_become_optional_properties():
    schema = {"oneOf": [{"properties": {name: {"type": "string"}}, "required": [name]} for name in "ab"]}
    assert plain_schema(schema) == {"type": "object", "properties": {name: {"type": "string"} for name in "ab"}}


def test_any_json_gives_a_bounded_object_without_references():
    chance = random.Random(1)
    keys = ["$ref", "type", "anyOf", "allOf", "oneOf", "items", "properties", "required", "additionalProperties"]

    def value(depth):
        if depth and chance.random() < 0.6:
            return {key: value(depth - 1) for key in chance.sample(keys, 3)}
        if depth and chance.random() < 0.6:
            return [value(depth - 1), value(depth - 1)]
        return chance.choice(["#/properties", "#", "#/items/x", "array", "null", None, True, 1])

    for _ in range(500):
        schema = plain_schema({key: value(4) for key in keys})
        assert schema["type"] == "object" and set(schema) <= {"type", "properties", "required"}

    levels = {str(n): {"properties": {k: {"$ref": f"#/$defs/{n + 1}"} for k in "abcdefghijklmnop"}} for n in range(9)}
    written = json.dumps(plain_schema({"$defs": levels, "$ref": "#/$defs/0"}))
    assert len(written) < 100_000 and "$ref" not in written
