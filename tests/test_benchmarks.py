"""The benchmarks' verdicts must be able to fail."""

from datetime import datetime

import pytest

from benchmarks import accuracy
from benchmarks.chaos import Chaos
from bot.tools.sql import demo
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


async def test_only_a_model_that_looks_and_is_right_scores(stage):
    database, today = stage.folder / "demo" / "demo.db", datetime.now(stage.settings().timezone).date()
    demo.ensure(database, today)
    for case in accuracy.CASES.values():
        values = accuracy.gold(case, database, today) or ["I cannot tell."]
        assert None not in values
        stage.model.script(case["ask"], use("get_schema"), Step(" ".join(map(str, values))))
    stage.model.script(accuracy.CASES["basic-1"]["ask"], Step("600"))
    stage.model.script(accuracy.CASES["basic-2"]["ask"], use("get_schema"), Step("12"))
    timeless = [name for name, case in accuracy.CASES.items() if "orders" not in case.get("sql", "")]
    verdicts = await accuracy.score(stage.values, [*timeless, "basic-2"])
    assert [name for name, right in verdicts.items() if not right] == ["basic-1", "basic-2"]


async def test_the_chaos_run_notices_each_kind_of_fault(stage):
    chaos = Chaos(stage, 0)
    chaos.asked[101] = [1, 2, 3, 4]
    stage.telegram.chats[101] = [{"text": f"answer to q{number}"} for number in (1, 3, 3, 2)]
    figures = chaos.figures()
    assert (figures["lost"], figures["out of order"], figures["repeated messages"]) == (1, 1, 1)
