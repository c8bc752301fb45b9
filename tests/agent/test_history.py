"""Seeded properties of repair and compaction."""

import random

import pytest

from bot.agent import window
from bot.agent.markup import split_markup
from bot.agent.messages import Call, Output, Question, Reply, Summary, repaired, split_turns
from bot.agent.model import ModelError, ModelRequest
from bot.provider import chat
from bot.provider.dialect import Dialect
from tests.stand_ins.model import history_fault


class Summariser:
    def __init__(self, error=None):
        self.error = error

    async def reply(self, request, emit):
        if self.error:
            raise self.error
        return Reply("in short")


def history(chance):
    """Turns that may have been stopped anywhere, with outputs in any order and a few strays."""
    messages = []
    for turn in range(chance.randrange(1, 80)):
        messages.append(Question(f"question {turn}"))
        rest = []
        for round_ in range(chance.randrange(3)):
            calls = tuple(Call(f"{turn}.{round_}.{n}", "tool", "{}") for n in range(chance.randrange(1, 4)))
            outputs = [Output(call.id, "数据" * chance.randrange(900)) for call in chance.sample(calls, len(calls))]
            rest += [Reply("", calls), *outputs, *[Output("stray", "x")] * (chance.random() < 0.1)]
        rest.append(Reply(f"answer {turn}"))
        messages += rest if chance.random() < 0.7 else rest[: chance.randrange(len(rest))]
    return [*messages, Question("now")]


def is_valid(messages):
    request = ModelRequest("system", repaired(messages))
    wire = chat.body(request, Dialect("model", reasoning=True), {})["messages"]
    roles = " ".join(message["role"] for message in wire)
    return not history_fault({"model": "deepseek", "messages": wire}) and "user user" not in roles


@pytest.mark.parametrize("seed", range(40))
async def test_any_history_is_valid_and_compacts_to_whole_turns_with_room_to_grow(seed):
    chance = random.Random(seed)
    messages, budget = history(chance), chance.randrange(1000, 20_000)
    assert is_valid(messages) and repaired(repaired(messages)) == repaired(messages)

    compact = await window.compacted(messages, budget, Summariser())
    assert is_valid(compact) and window.tokens(compact) <= budget // 2 + 20 and window.fits(compact, budget)
    kept = split_turns([message for message in compact if not isinstance(message, Summary)])
    for after, before in zip(kept, split_turns(messages)[-len(kept) :], strict=True):
        assert [m for m in after if not isinstance(m, Output)] == [m for m in before if not isinstance(m, Output)]
    assert isinstance(compact[0], Summary) == (len(kept) < len(split_turns(messages)))


async def test_old_outputs_are_shortened_before_anything_is_summarised():
    turn = [Question("q"), Reply("", (Call("1", "tool", "{}"),)), Output("1", "x" * 9000), Reply("a")]
    compact = await window.compacted([*turn, Question("now")], 2000, Summariser(ModelError("key")))
    assert len(compact) == 5 and "truncated" in compact[2].text


async def test_turns_that_the_provider_will_not_summarise_are_still_dropped():
    messages = [Question("x" * 9000), Reply("teal"), Question("now")]
    summary, question = await window.compacted(messages, 2000, Summariser(ModelError("rejected")))
    assert "teal" in summary.text and question.text == "now"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("<think>hm</think>\nanswer", ("answer", False)),
        ("hm, so</think>answer", ("answer", False)),
        ("<think>never closed", ("", False)),
        ("Log:\n```\n1 </think> <tool_call>\n```\nso", ("Log:\n```\n1 </think> <tool_call>\n```\nso", False)),
        ("```xml\n<tool_call>{}</tool_call>\n```", ("```xml", True)),
        ('Let me look. <tool_call>{"name": "x"}', ("Let me look.", True)),
        ('<｜DSML｜function_calls><｜DSML｜invoke name="x">', ("", True)),
        ("<｜｜DSML｜｜tool_calls>", ("", True)),
        ('\n{"name": "query_db", "arguments": {"sql": "select 1"}}', ("", True)),
        ('{"name": "web1", "load": 3}', ('{"name": "web1", "load": 3}', False)),
        ("Strip `<think>` and `<tool_call>` tags; a < b", ("Strip `<think>` and `<tool_call>` tags; a < b", False)),
    ],
)
def test_markup_is_never_the_answer(content, expected):
    assert split_markup(content) == expected
