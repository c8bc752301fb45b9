"""Every text that the code asks for exists, and every text that exists is asked for."""

import ast
import re
import tomllib
from collections import Counter, defaultdict
from pathlib import Path
from string import Formatter
from typing import get_args

import pytest

from bot.display.texts import catalogue
from bot.store.ledger import AuditVerb
from tests.stage import until

ROOT = Path(__file__).parent.parent
KEY_SLOTS = {("say", 1), ("words", 0), ("exchange.words", 0), ("exchange.tell", 0), ("exchange.require", 1)}
KEY_LIKE = re.compile(r"[a-z]+(_[a-z]+)+")
# The only keys that are worked out. Each family is compared, whole, with the values that it is worked out from.
FAMILIES = {"f'menu_{command}'": "menu_", "f'did_{entry.verb}'": "did_"}


def faults(sources, known):
    """Keys that are worked out, that the code names and no text has, and that a text has and no code names."""
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    slots = defaultdict(list)
    for node in nodes:
        for slot, value in slots_of(node):
            slots[slot] += alternatives(value)
    asked = {each for slot, values in slots.items() if slot in KEY_SLOTS for each in values}
    named = set(literals(asked))
    # Keys also travel through tables, return values and other functions. A slot that mostly holds keys holds only keys.
    for values in slots.values():
        texts = set(literals(values))
        if len(texts & known) >= len(texts - known):
            named.update(filter(KEY_LIKE.fullmatch, texts))
    worked_out = {ast.unparse(node) for node in asked if isinstance(node, ast.JoinedStr | ast.BinOp)}
    in_families = {key for key in known if key.startswith(tuple(FAMILIES.values()))}
    found = {
        "worked out": worked_out - FAMILIES.keys(),
        "missing": named - known,
        "unused": known - set(literals(nodes)) - in_families,
    }
    return {kind: sorted(keys) for kind, keys in found.items() if keys}


def slots_of(node):
    """Each value that the node holds, with a name for the kind of place that it is in."""
    if isinstance(node, ast.Call):
        return [((dotted(node.func), place), value) for place, value in enumerate(node.args)]
    if isinstance(node, ast.Subscript):
        return [(f"{dotted(node.value).rpartition('.')[2]}[]", node.slice)]
    if isinstance(node, ast.Dict):
        return [(node, value) for value in node.values]
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and getattr(node.returns, "id", "") == "str":
        return [(node.name, each.value) for each in ast.walk(node) if isinstance(each, ast.Return)]
    if isinstance(node, ast.Assign):
        return [(dotted(node.targets[0]), node.value)]
    return []


def dotted(node):
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}".removeprefix("self.")
    return getattr(node, "id", "")


def alternatives(node):
    if isinstance(node, ast.IfExp):
        return alternatives(node.body) + alternatives(node.orelse)
    if isinstance(node, ast.Tuple | ast.List):
        return [each for element in node.elts for each in alternatives(element)]
    return [node]


def literals(nodes):
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("say(language, 'watch_a' if one else 'watch_b')", {}),
        ("say(language, f'watch_{kind}')", {"worked out": ["f'watch_{kind}'"], "unused": ["watch_a", "watch_b"]}),
        ("exchange.tell('watch_a'); exchange.require(ok, 'gone')", {"missing": ["gone"], "unused": ["watch_b"]}),
        ("KEYS = {1: 'watch_a', 2: 'watch_b', 3: 'watch_c'}", {"missing": ["watch_c"]}),
        ("said['watch_a'] = x.said['watch_b'] = y.said['watch_c'] = 1", {"missing": ["watch_c"]}),
        ("note('watch_a'); note('watch_b'); note('watch_c'); call('run_command')", {"missing": ["watch_c"]}),
    ],
)
def test_the_search_finds_keys_that_are_worked_out_missing_or_unused(code, expected):
    assert faults([code], {"watch_a", "watch_b"}) == expected


def test_every_text_has_both_languages_with_the_same_fields():
    for key, forms in catalogue().items():
        english, chinese = ({name for _, name, _, _ in Formatter().parse(forms[each]) if name} for each in ("en", "zh"))
        assert english == chinese, key


def test_no_text_is_in_two_files():
    files = (ROOT / "bot/display/texts").glob("*.toml")
    counts = Counter(key for file in files for key in tomllib.loads(file.read_text("utf-8")))
    assert [key for key, count in counts.items() if count > 1] == []


def test_the_code_and_the_catalogue_have_the_same_keys():
    assert faults([file.read_text("utf-8") for file in (ROOT / "bot").rglob("*.py")], set(catalogue())) == {}


def family(prefix):
    return {key.removeprefix(prefix) for key in catalogue() if key.startswith(prefix)}


def test_the_audit_log_has_words_for_its_verbs_and_no_others():
    assert family("did_") == set(get_args(AuditVerb))


async def test_the_menu_has_the_commands_of_the_catalogue_the_help_and_the_manual(bot):
    menu = {entry["command"] for entry in (await until(lambda: bot.telegram.calls("setMyCommands")))[0]["commands"]}
    assert menu == family("menu_")
    helps = [(await bot.say("/help", "/ask", language=each))["text"] + "/help" for each in ("en", "zh-hans")]
    for text in (*helps, (ROOT / "docs/team.md").read_text("utf-8")):
        assert menu <= set(re.findall(r"/([a-z]+)", text))
