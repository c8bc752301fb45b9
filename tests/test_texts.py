import re
from pathlib import Path
from string import Formatter

from bot.display.texts import catalogue, say
from bot.service.intake import COMMANDS


def test_every_text_has_both_languages_with_the_same_fields():
    for key, forms in catalogue().items():
        english, chinese = ({name for _, name, _, _ in Formatter().parse(forms[each]) if name} for each in ("en", "zh"))
        assert english == chinese, key


def test_every_command_is_in_the_help_and_the_manual():
    manual = (Path(__file__).parent.parent / "docs" / "chat.md").read_text()
    for text in (*(say(each, "help") + say(each, "help_owner") + "/help" for each in ("en", "zh-hans")), manual):
        assert set(COMMANDS) <= set(re.findall(r"/([a-z]+)", text))
