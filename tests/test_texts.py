import ast
import re
import tomllib
from collections import Counter
from pathlib import Path
from string import Formatter

from bot.display.texts import catalogue
from tests.stage import until

ROOT = Path(__file__).parent.parent
KEY_ARGUMENT = {"say": 1, "words": 0, "_words": 0, "tell": 0, "require": 1}


def keys_in(node):
    """As patterns, since part of a key may be worked out."""
    if isinstance(node, ast.IfExp):
        return keys_in(node.body) + keys_in(node.orelse)
    parts = node.values if isinstance(node, ast.JoinedStr) else [node] if isinstance(node, ast.Constant) else []
    return ["".join(part.value if isinstance(part, ast.Constant) else ".+" for part in parts)] if parts else []


def test_every_text_has_both_languages_with_the_same_fields():
    for key, forms in catalogue().items():
        english, chinese = ({name for _, name, _, _ in Formatter().parse(forms[each]) if name} for each in ("en", "zh"))
        assert english == chinese, key


def test_no_text_is_in_two_files():
    files = (ROOT / "bot/display/texts").glob("*.toml")
    counts = Counter(key for file in files for key in tomllib.loads(file.read_text("utf-8")))
    assert [key for key, count in counts.items() if count > 1] == []


def test_every_key_in_the_code_has_a_text():
    used = set()
    for file in (ROOT / "bot").rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(file.read_text("utf-8"))) if isinstance(node, ast.Call)):
            place = KEY_ARGUMENT.get(getattr(call.func, "attr", None) or getattr(call.func, "id", None))
            if place is not None and len(call.args) > place:
                used.update(keys_in(call.args[place]))
    assert len(used) > 50
    assert [key for key in used - {""} if not any(re.fullmatch(key, known) for known in catalogue())] == []


async def test_every_command_in_the_menu_is_in_the_help_and_the_manual(bot):
    menu = {entry["command"] for entry in (await until(lambda: bot.telegram.calls("setMyCommands")))[0]["commands"]}
    helps = [(await bot.say("/help", "/ask", language=each))["text"] + "/help" for each in ("en", "zh-hans")]
    for text in (*helps, (ROOT / "docs/chat.md").read_text("utf-8")):
        assert menu <= set(re.findall(r"/([a-z]+)", text))
