import random

import pytest
from telegram import Update, User

from bot.telegram.updates import read
from tests.stand_ins.telegram import BOT, Telegram

KINDS = {"**": "bold", "__": "italic", "~~": "strikethrough", "||": "spoiler", "`": "code"}


def sent(*parts, **fields):
    """A message as an app sends it. A part is text, or a tuple of an entity's fields and its own parts."""
    entities = []

    def join(text, parts):
        for part in parts:
            if isinstance(part, str):
                text += part
            else:
                start, text = len(text.encode("utf-16-le")) // 2, join(text, part[1:])
                entities.append(part[0] | {"offset": start, "length": len(text.encode("utf-16-le")) // 2 - start})
        return text

    return Telegram().message(1, join("", parts), **fields) | {"entities": entities}


def heard(message):
    return read(Update.de_json({"update_id": 1, "message": message}), User.de_json(BOT))


def test_what_was_typed_is_what_is_read():
    dice = random.Random(1)
    for _ in range(300):
        parts, typed = [dice.choice(["/sql ", "/run ", "/ask@pocket_bot ", "@pocket_bot ", ""]), "😀"], "😀"
        for _ in range(dice.randrange(5)):
            (outer, inner), word = dice.sample(sorted(KINDS), 2), dice.choice(["init", " '/' ", "汉😀"])
            if dice.random() < 0.3:
                parts.append(({"type": KINDS[outer]}, "a", ({"type": KINDS[inner]}, word)))
                typed += f"{outer}a{inner}{word}{inner}{outer}"
            else:
                parts += [({"type": KINDS[outer]}, word), between := dice.choice(["", ","])]
                typed += outer + word + outer + between
        assert heard(sent(*parts)).text == typed


@pytest.mark.parametrize("kind", ["code", "pre"])
@pytest.mark.parametrize("before", ["", "@sales "])
def test_code_around_a_whole_statement_is_only_wrapping(kind, before):
    assert heard(sent("/sql " + before, ({"type": kind}, "select a || b"))).text == before + "select a || b"
    assert heard(sent(({"type": kind}, "/run ls"))).text == "ls"


def test_the_addresses_behind_links_go_with_a_quote_a_forward_and_a_question():
    parts = ["Disk full: ", ({"type": "text_link", "url": "https://a.example/graph"}, "graph")]
    alert = sent(*parts, reply_markup={"inline_keyboard": [[{"text": "Runbook", "url": "https://a.example/book"}]]})
    forward = alert | {"forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Alerts"}}
    for message in (sent("why?", reply_to_message=alert), forward):
        assert "[graph](https://a.example/graph)\\n[Runbook](https://a.example/book)" in heard(message).quoted
    assert "a.example/graph" in heard(sent(*parts)).text and "a.example" not in heard(sent("/run echo ", *parts)).text
