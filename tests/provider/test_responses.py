"""A model that takes tools only on the Responses API."""

import contextlib
import json

import pytest
from aiohttp import web
from openai.types.responses import ResponseInputParam
from pydantic import TypeAdapter

from bot.agent.events import Wrote, ignore
from bot.agent.messages import Call, Output, Question, Reply, Summary, Usage
from bot.agent.model import ModelError, ModelRequest
from bot.masking import Secrets
from bot.provider.provider import Provider

HELLO = ModelRequest("system", [Question("[now]\nhello")])
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
USAGE = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 7}
COMPLETED = {"type": "response.completed", "response": {"usage": USAGE}}


def done(item):
    return {"type": "response.output_item.done", "item": item}


def called(call_id, name, **arguments):
    return done({"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)})


def said(*pieces, phase="final_answer"):
    message = {"type": "message", "phase": phase}
    deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in pieces]
    return [{"type": "response.output_item.added", "item": message}, *deltas, done(message)]


def incomplete(reason):
    return {"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}}


class Newest:
    """Gives its replies in turn, and the last one from then on. A reply is a list of events, or a refusal's words."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []
        self.chat_requests = 0

    async def settings(self, stage):
        url = await stage.serve(
            [web.post("/v1/chat/completions", self._chat), web.post("/v1/responses", self._respond)]
        )
        return {"LLM_BASE_URL": f"{url}/v1", "LLM_MODEL": "gpt-6-astra"}

    async def _chat(self, _):
        self.chat_requests += 1
        return web.json_response({"error": {"message": "To use function tools, use /v1/responses."}}, status=400)

    async def _respond(self, request):
        body = await request.json()
        self.requests.append(body)
        TypeAdapter(ResponseInputParam).validate_python(body["input"])
        events = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(events, str):
            return web.json_response({"error": {"message": events}}, status=400)
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")


async def reply(stage, model, request=HELLO, emit=ignore, **changes):
    settings = stage.settings(**await model.settings(stage), **changes)
    async with contextlib.aclosing(Provider(settings, Secrets(settings))) as provider:
        return await provider.reply(request, emit)


async def test_a_turn_with_calls_needs_no_setting(stage):
    calls = [called("c1", "query_db", sql="select 41 + 1"), called("c2", "query_db", sql="select 41 + 1")]
    first = [done(THOUGHT), *said("Looking.", phase="commentary"), *calls, COMPLETED]
    model = Newest(first, [*said("It is ", "42."), COMPLETED])
    await stage.start(**await model.settings(stage), LLM_EXTRA_BODY='{"reasoning_effort": "low", "max_tokens": 900}')
    await stage.say("the answer?")
    await stage.shown("It is 42.")

    body = model.requests[-1]
    _, thought, remark, *steps = body["input"]
    assert model.chat_requests == 1 and body["store"] is False and body["instructions"]
    assert (body["reasoning"], body["max_output_tokens"]) == ({"effort": "low"}, 900)
    assert not body.keys() & {"reasoning_effort", "max_tokens", "stream_options", "messages"}
    assert all(tool["name"] and tool["strict"] is False for tool in body["tools"])
    assert thought == THOUGHT and remark == {"role": "assistant", "content": "Looking.", "phase": "commentary"}
    assert [step["call_id"] for step in steps] == ["c1", "c2", "c1", "c2"] and "42" in steps[-1]["output"]


async def test_text_is_streamed_and_counted_and_any_history_is_taken(stage):
    model = Newest([*said("a", "b"), *said("c"), COMPLETED])
    foreign = Reply("", (Call("1", "tool", "{}"),), source="other@host", extra={"reasoning_content": "private"})
    history = [Summary("earlier"), Question("this?", ("data:image/png;base64,AAAA",)), foreign, Output("1", "x")]
    events = []
    answer = await reply(stage, model, ModelRequest("system", history), events.append)
    assert [event.piece for event in events if isinstance(event, Wrote)] == ["a", "b", "\n\n", "c"]
    assert (answer.text, answer.usage) == ("ab\n\nc", Usage(100, 60, 7))
    sent = json.dumps(model.requests)
    assert "earlier" in sent and "input_image" in sent and "private" not in sent


async def test_a_reply_that_broke_off_or_failed_is_retried(stage):
    failed = {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "oops"}}}
    error = {"type": "error", "code": "rate_limit_exceeded", "message": "slow down"}
    model = Newest(said("half"), [failed], [error], [*said("whole"), COMPLETED])
    assert (await reply(stage, model)).text == "whole"


async def test_a_cut_off_call_never_runs_and_a_filter_is_named(stage):
    cut = await reply(stage, Newest([called("c1", "run_command", command="ls"), incomplete("max_output_tokens")]))
    assert cut.cut == "length" and "cut off" in cut.calls[0].fault
    with pytest.raises(ModelError, match="content filter"):
        await reply(stage, Newest([*said("a"), incomplete("content_filter")]))


async def test_reasoning_that_can_no_longer_be_opened_is_left_out(stage):
    earlier = Reply("hi", source="gpt-6-astra@127.0.0.1", extra={"response_items": [THOUGHT]})
    model = Newest("The encrypted content for item rs_1 could not be verified.", [*said("fine"), COMPLETED])
    await reply(stage, model, ModelRequest("system", [*HELLO.messages, earlier, *HELLO.messages]))
    assert ["sealed" in json.dumps(body) for body in model.requests] == [True, False]


async def test_the_fallback_takes_over_the_same_history(stage):
    earlier = Reply("hi", source="gpt-6-astra@127.0.0.1", extra={"response_items": [THOUGHT]})
    request = ModelRequest("system", [*HELLO.messages, earlier, *HELLO.messages])
    fallback = {"LLM_FALLBACK_MODEL": "other", "LLM_FALLBACK_BASE_URL": stage.settings().llm_base_url}
    assert (await reply(stage, Newest(said("half")), request, **fallback)).text == "re: hello"
    assert "sealed" not in stage.model.seen()
