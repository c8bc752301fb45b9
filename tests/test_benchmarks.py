"""The benchmarks' verdicts must be able to fail."""

from collections import Counter
from datetime import date

import pytest

from benchmarks import accuracy
from benchmarks.chaos import Chaos
from bot.data.sql import demo
from tests.stand_ins.model import Step, use


@pytest.mark.parametrize(
    ("text", "values", "right"),
    [
        ("星海远征 earned ¥185,432.", ["星海远征|Starsea Voyage", 185432], True),
        ("约 18.5 万元", [185432], True),
        ("约 19 万元", [185432], False),
        ("185,433", [185432], False),
        ("Dragonflame earned 185432", ["星海远征|Starsea Voyage", 185432], False),
        ("45.3%", [45.26], True),
        ("The database has no age column.", None, True),
        ("They are 27 on average.", None, False),
    ],
)
def test_an_answer_is_scored_by_the_values_it_states(text, values, right):
    assert accuracy.is_right(text, values) == right


def test_the_halves_follow_their_rule_and_balance_kind_and_language():
    cases, kinds = accuracy.CASES, list(map(accuracy.kind, accuracy.CASES))

    def place(name):
        return "messy" in name, not cases[name]["ask"].isascii(), kinds.index(accuracy.kind(name)), cases[name]["ask"]

    dealt = sorted(cases, key=place)
    assert [cases[name]["half"] for name in dealt] == ["tuning", "held-out"] * 20
    lead = Counter()
    for name, case in cases.items():
        for trait in (accuracy.kind(name), place(name)[:2]):
            lead[trait] += 1 if case["half"] == "tuning" else -1
    assert set(lead.values()) <= {-1, 0, 1}


def test_words_pick_questions():
    picks = [[], ["tuning"], ["held-out", "demo"], ["messy"], ["taught", "tuning"], ["basic", "dates-1"]]
    assert [len(accuracy.select(words)) for words in picks] == [50, 25, 15, 20, 5, 6]
    with pytest.raises(ValueError, match="Not known: tunning"):
        accuracy.select(["tunning"])


def test_every_gold_query_gives_values(tmp_path):
    demo.ensure(tmp_path / "demo.db", today := date(2026, 3, 4))
    accuracy.make_messy(tmp_path / "messy.db")
    for name, case in accuracy.CASES.items():
        values = accuracy.gold(case, tmp_path / ("messy.db" if "messy" in name else "demo.db"), today)
        assert values is None if "unanswerable" in name else values and all(values), name


async def test_only_a_model_that_looks_and_is_right_scores(stage, capsys):
    def query(name):
        return use("query_db", sql=accuracy.CASES[name]["sql"])

    def repeat(body):
        return Step(body["messages"][-1]["content"])

    scripts = {
        "basic-1": [Step("600")],
        "basic-2": [query("basic-2"), Step("12")],
        "basic-3": [query("basic-3"), repeat],
        "unanswerable-1": [Step("There is no age column.")],
        "unanswerable-2": [Step("花了 5000 元。")],
        "messy-1": [use("query_db", sql="select sum(amount) from orders"), repeat],
        "messy-3": [query("messy-3"), repeat],
    }
    for name, script in scripts.items():
        stage.model.script(accuracy.CASES[name]["ask"], *script)
    verdicts = await accuracy.score(stage.values, accuracy.select([*scripts, "demo", "untaught"]))
    assert [name for (_, name), right in verdicts.items() if right] == ["basic-3", "unanswerable-1", "messy-3"]
    printed = capsys.readouterr().out
    assert "\ndemo: all 2/5" in printed and "\nuntaught: all 1/2" in printed


async def test_only_the_taught_set_up_gives_the_definitions(stage):
    owners = stage.values | {"KNOWLEDGE_DIR": accuracy.SETUPS["taught"]["KNOWLEDGE_DIR"]}  # which no run may take
    await accuracy.score(owners, accuracy.select(["messy"]))
    requests = [str(request["messages"]) for request in stage.model.requests]
    for definition in ("Money is in fen", "`lvl >= 4`", "1 paid out"):
        assert [definition in request for request in requests] == [False] * 10 + [True] * 10


async def test_the_chaos_run_notices_each_kind_of_fault(stage):
    chaos = Chaos(stage, 0)
    chaos.asked[101] = [1, 2, 3, 4]
    stage.telegram.chats[101] = [{"text": f"answer to q{number}"} for number in (1, 3, 3, 2)]
    figures = chaos.figures()
    assert (figures["lost"], figures["out of order"], figures["repeated messages"]) == (1, 1, 1)
