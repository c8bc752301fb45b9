import pytest

from bot.agent.messages import Call, Output, Question, Reply
from bot.assistant.figures import unsupported
from tests.stand_ins.model import Step, use


def turn(tool, text, failed=False):
    return [Question("how many, above 85%?"), Reply("", (Call("c", tool, "{}"),)), Output("c", text, failed)]


@pytest.mark.parametrize("answer", ["I queried it: 1,204 orders.", "共有162笔订单", "¥12.50", "1. It is 7%"])
def test_a_figure_with_no_call_behind_it_is_caught(answer):
    assert unsupported(answer, [Question("how many?"), Reply(answer)])
    assert unsupported(answer, turn("query_db", f"Error: {answer}", failed=True))
    assert unsupported(answer, turn("get_schema", "orders(id)"))
    assert not unsupported(answer, turn("query_db", "3"))


@pytest.mark.parametrize(
    "answer",
    [
        "None is above 85%.",
        "It was 1,204.",
        "Try `tail -n 50`.\n```\nlimit 9\n```",
        "1. Ask\n2) Wait",
        "web-1, db2, 10.0.0.7",
    ],
)
def test_names_code_and_figures_that_were_given_pass(answer):
    assert not unsupported(answer, [*turn("query_db", "n\n1204"), Question("again?")])


async def test_the_bot_marks_an_invented_figure_and_a_truncated_result(bot):
    bot.model.script("how many?", Step("I queried the database: 4,711 orders."))
    assert "No query or command" in (await bot.say("how many?", "4,711"))["text"]
    endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n"
    assert "1 query · 1 truncated" in (await bot.ask("list them", use("query_db", sql=endless)))["text"]
