import random
import re

import pytest

from benchmarks.figures.__main__ import cases
from bot.agent.messages import Call, Output, Question, Reply
from bot.assistant.figures import unsupported
from tests.stand_ins.model import Step, use


def turn(tool, text, failed=False):
    return [Question("how many, above 85%?"), Reply("", (Call("c", tool, "{}"),)), Output("c", text, failed)]


def named(answer, result):
    return unsupported(answer, turn("query_db", result))


@pytest.mark.parametrize(
    ("answer", "figure"),
    [("I queried it: 1,204 orders.", "1,204"), ("共有162笔订单", "162"), ("¥12.50", "¥12.50"), ("1. It is 7", "7")],
)
def test_any_figure_with_no_call_behind_it_is_named(answer, figure):
    assert unsupported(answer, [Question("how many?"), Reply(answer)]) == [figure]
    assert unsupported(answer, turn("query_db", "Error: no such table", failed=True)) == [figure]
    assert unsupported(answer, turn("get_schema", "orders(id)")) == [figure]


@pytest.mark.parametrize(
    "answer",
    [
        "None is above 85%.",
        "It was 1,204.",
        "Try `tail -n 50`.\n```\nlimit 9\n```",
        "1. Ask\n2) Wait",
        "web-1, db2, 10.0.0.7, 5xx, v2.4, UTF-8",
        "On 2026-05-02 at 03:12:45, May 2, 3 am, 5月2日凌晨3点15分, in 2025.",
        "Next step: raise the pool to 400.",
    ],
)
def test_names_times_code_advice_and_figures_that_were_given_pass(answer):
    assert unsupported(answer, [*turn("query_db", "n\n1204"), Question("again?")]) == []


@pytest.mark.parametrize(
    ("result", "right", "wrong"),
    [
        ("10939564.4", "10,939,564.40", "1,234,567.00"),
        ("10939564.4", "10,939,564", "10,939,546"),
        ("10939564.4", "10.9 million", "12.9 million"),
        ("10939564.4", "1,094万", "1,194万"),
        ("10939564", "¥109,395.64", "¥10,939.56"),
        ("1204", "1,200", "1,000"),
        ("0.8734", "87.3%", "78.3%"),
        ("93% /var", "7%", "17%"),
        ("rss 1572864", "1.5 GB", "2.5 GB"),
        ("took 2350 ms", "2.4 s", "4.2 s"),
        ("1.25e+09", "12.5亿", "1.25亿"),
        ("a,310,275", "275", "585"),
        ("4711", "`4711`", "`4712`"),
    ],
)
def test_formatting_rounding_and_units_are_allowed_for_and_nothing_else(result, right, wrong):
    assert named(f"It is {right}.", result) == []
    assert named(f"It is {wrong}, not {right}.", result) == [wrong.strip("`")]


def test_the_prompt_and_the_calls_support_a_figure_and_the_models_own_words_do_not():
    call = Call("c", "query_db", '{"sql": "select 1 from t where amount > 500"}')
    history = [Question("?"), Reply("I guess 731.", (call,)), Output("c", "at 10:47:31")]
    assert unsupported("Above 500, on port 8443: 731, or 47.", history, "web-1 listens on 8443") == ["731", "47"]


def test_it_is_quiet_on_ordinary_answers_and_names_the_models_own_figures():
    assert len(cases()) >= 60
    assert [case.question for case in cases() if case.named() != case.own] == []


def test_no_text_makes_the_check_fail():
    chance = random.Random(1)
    pieces = [*"0123456789.,:-/%`e \n万¥", "9" * 400, "e999", "ms", " GB", "May "]
    for _ in range(300):
        answer, result = ("".join(chance.choices(pieces, k=30)) for _ in range(2))
        assert all(figure in answer for figure in named(answer, result))


async def test_steps_lead_with_the_call_that_holds_the_answers_figures(bot):
    calls = [("query_db", {"sql": f"select {value}"}) for value in ("'a'", "4000 + 711", "'b'")]
    bot.model.script("total?", Step(calls=calls), Step("It is 4,711, up 18%."))
    answer = await bot.say("total?", "4,711")
    assert "own arithmetic, found in no result: 18%\n" in answer["text"]
    await bot.tap(answer, "Steps")
    assert re.findall(r"(?m)^(\d)\. query_db", (await bot.shown("→"))["text"]) == ["2", "1", "3"]


async def test_the_bot_marks_an_invented_figure_and_a_truncated_result(bot):
    bot.model.script("how many?", Step("I queried the database: 4,711 orders."))
    assert "No query or command" in (await bot.say("how many?", "4,711"))["text"]
    endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n"
    assert "1 query · 1 truncated" in (await bot.ask("list them", use("query_db", sql=endless)))["text"]
