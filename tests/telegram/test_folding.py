import pytest

from bot.display.blocks import Text
from bot.telegram.render import render

LONG = "The pool was cut from 40 to 4 by the release, and every request has waited since. " * 5
TABLE = "| game | sum |\n|---|---|\n| Dune | 30 |"


def open_part(answer):
    """What is seen without a tap. Folding changes no text."""
    (chunk,) = render([Text(answer, "answer"), Text("2 queries", "italic")])
    assert chunk.text == render([Text(answer, "markdown"), Text("2 queries", "italic")])[0].text
    quotes = [entity for entity in chunk.entities if "blockquote" in entity["type"]]
    if not quotes:
        return chunk.text
    (fold,) = quotes
    assert fold["type"] == "expandable_blockquote"
    return chunk.text[: fold["offset"]] + chunk.text[fold["offset"] + fold["length"] :]


@pytest.mark.parametrize(
    ("conclusion", "rest"),
    [
        ("**The pool is too small.**", f"**Evidence:** {LONG}\n\n> quoted\n\n```\ncode\n```\n- next"),
        ("The pool is too small.", f"- {LONG}\n- more"),
        ("## Cause\nThe pool is too small.", LONG),
        ("**结论**\n\n连接池太小。", LONG),
        ("The three largest:\n\n1. Dune\n2. Go\n3. Chess", LONG),
        (f"Dune leads.\n\nBy game\n\n{TABLE}", LONG),
    ],
)
def test_what_follows_the_conclusion_is_folded_and_the_footer_is_not(conclusion, rest):
    shown = open_part(f"{conclusion}\n\n{rest}")
    assert shown.split() == [*render([Text(conclusion, "markdown")])[0].text.split(), "2", "queries"]


@pytest.mark.parametrize(
    "answer", ["It is 42.\n\nRefunds are left out.", LONG, f"Here they are:\n\n```\n{LONG}\n```", ""]
)
def test_a_short_answer_or_one_that_is_all_conclusion_is_not_folded(answer):
    assert answer.replace("```", "")[-20:].strip() in open_part(answer)
