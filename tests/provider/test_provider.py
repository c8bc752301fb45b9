import asyncio
import contextlib
import json
import random
import re

import pytest
from aiohttp import web

from bot.agent.events import ignore
from bot.agent.messages import Call, Output, Question, Reply, Usage
from bot.agent.model import ModelError, ModelRequest
from bot.assistant.answers import advice
from bot.masking import Secrets
from bot.provider import chat
from bot.provider.assembly import MAX_CALLS, Assembly
from bot.provider.provider import Provider
from bot.settings import SetupError
from tests.stand_ins.model import KEY, Model, Step, chunk, in_turn

HELLO = ModelRequest("system", [Question("[now]\nhello")])
USAGE = {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 1}}


async def reply(stage, request=HELLO, **changes):
    settings = stage.settings(**changes)
    async with contextlib.aclosing(Provider(settings, Secrets(settings))) as provider:
        return await provider.reply(request, ignore)


def assemble(*chunks):
    assembly = Assembly()
    for each in chunks:
        chat.read(each, assembly)
    return assembly.reply("model")


@pytest.mark.parametrize(
    "fault",
    [
        Step("busy", status=503),
        Step("slow down", status=429),
        Step("half an", finish=None),
        Step("half an", finish="insufficient_system_resource"),
        Step("half an", finish="network_error"),
        Step("half an", finish="a reason never seen"),
        Step("insufficient_quota, see https://a.example/error-code#token-limit", status=429),
        Step("half an", finish="function_call_filter: MALFORMED_FUNCTION_CALL"),
        Step(chunks=[chunk(content="half an") | {"usage": USAGE["usage"]}]),
        Step(" "),
        Step("<think>only thoughts</think>"),
        Step('<tool_call>{"name": "x"}</tool_call>'),
        Step(chunks=[{"error": {"code": 502, "message": "upstream"}}]),
        Step(chunks=["not an object"]),
    ],
)
async def test_a_passing_fault_is_retried(stage, fault):
    stage.model.script("hello", in_turn(fault, Step()))
    assert (await reply(stage)).text == "re: hello"


async def test_a_prompt_that_ollama_has_cut_is_an_overflow(stage):
    def counted(tokens, fingerprint):
        usage = {"prompt_tokens": tokens, "completion_tokens": 1}
        return Step(chunks=[chunk(content="ok"), {"usage": usage, "system_fingerprint": fingerprint}])

    request = ModelRequest("some words " * 2000, HELLO.messages)
    stage.model.script("hello", in_turn(counted(4100, "fp_ollama"), counted(2050, "x"), counted(2050, "fp_ollama")))
    assert [(await reply(stage, request)).text for _ in range(2)] == ["ok", "ok"]
    with pytest.raises(ModelError) as raised:
        await reply(stage, request)
    assert raised.value.kind == "overflow"


async def test_endless_keep_alives_are_a_silence(stage):
    stage.model.script("hello", Step(chunks=[chunk(role="assistant")], gate=asyncio.Event()))
    with pytest.raises(ModelError, match="sent nothing"):
        await reply(stage, LLM_TIMEOUT=0.2)


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "API key not valid. Please pass a valid API key.", "key"),
        (429, "You exceeded your current quota: insufficient_quota", "balance"),
        (429, "余额不足或无可用资源包", "balance"),
        (404, "no route", "model"),
        (400, "the request exceeds the available context size", "overflow"),
        (400, "Range of input length should be [1, 30720]", "overflow"),
        (429, "Request too large for gpt on tokens per min (TPM): Limit 30000", "overflow"),
        (413, "Payload Too Large", "overflow"),
        (422, "bad parameter", "rejected"),
    ],
)
async def test_a_lasting_fault_is_not_retried(stage, status, message, kind):
    stage.model.script("hello", Step(message, status=status))
    with pytest.raises(ModelError) as caught:
        await reply(stage)
    assert caught.value.kind == kind and len(stage.model.requests) == 1


async def test_the_fallback_gets_its_own_key_and_a_history_it_accepts(stage):
    backup = Model()
    stage.model.default = Step("down", status=500)
    call = Call("1", "tool", "{}", extra={"extra_content": "signed"})
    extra = {"reasoning_content": "hm", "reasoning_details": [1]}
    history = [*HELLO.messages, Reply("", (call,), source="deepseek-flash@127.0.0.1", extra=extra), Output("1", "x")]
    await reply(
        stage,
        ModelRequest("system", history),
        LLM_EXTRA_BODY='{"thinking": {"type": "disabled"}, "stream_options": null}',
        LLM_FALLBACK_BASE_URL=await stage.serve(backup.routes) + "/v1",
        LLM_FALLBACK_API_KEY="other",
        LLM_FALLBACK_MODEL="gemini-3",
    )
    first, second = stage.model.requests[0], backup.requests[0]
    assert (stage.model.keys, backup.keys) == ([KEY] * 3, ["other"])
    assert "thinking" in first and "stream_options" not in first and "thinking" not in second
    assert first["messages"][2].items() >= extra.items() and "signed" in json.dumps(first)
    assert not extra.keys() & second["messages"][2].keys() and "skip_thought_signature" in json.dumps(second)


async def test_a_demand_for_the_reasoning_field_is_met(stage):
    demand = Step("reasoning_content is missing", status=400)
    stage.model.default = lambda body: Step() if "reasoning_content" in body["messages"][2] else demand
    history = [*HELLO.messages, Reply("by another model"), *HELLO.messages]
    assert (await reply(stage, ModelRequest("system", history), LLM_MODEL="unknown")).text == "re: hello"


async def test_headers_meant_for_openai_go_nowhere_else(stage, monkeypatch):
    """Clearing them takes a private attribute of the SDK, so this fails if an update changes it."""
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: for-openai\nAuthorization: Bearer for-openai")
    monkeypatch.setenv("OPENAI_ORG_ID", "for-openai")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "for-openai")
    seen = []

    @web.middleware
    async def note(request, handler):
        seen.append({name.lower() for name, value in request.headers.items() if "for-openai" in value})
        return await handler(request)

    url = await stage.serve(stage.model.routes, [note]) + "/v1"
    await reply(stage, LLM_BASE_URL=url)
    monkeypatch.setattr("bot.provider.endpoint.OPENAI_URL", url)
    await reply(stage, LLM_BASE_URL=url)
    assert seen[0] == set() and stage.model.keys[0] == KEY
    assert seen[1] >= {"x-gateway-key", "openai-organization", "openai-project"}


async def test_each_service_has_its_own_http_proxy(stage):
    proxied = []

    @web.middleware
    async def note(request, handler):
        proxied.append(request.headers["Host"])
        return await handler(request)

    proxy = await stage.serve(stage.model.routes, [note])
    nowhere = "127.0.0.1:9"
    await stage.start(LLM_BASE_URL=f"http://{nowhere}/v1", LLM_PROXY=proxy)
    await stage.ask("through the proxy")
    assert proxied == [nowhere]


async def test_both_services_work_through_socks(stage):
    ports = []

    async def pipe(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    async def socks(reader, writer):
        await reader.readexactly(3)
        writer.write(b"\5\0")
        ports.append(int.from_bytes((await reader.readexactly(10))[-2:]))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", stage.url.rpartition(":")[2])
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(socks, "127.0.0.1", 0)) as server:
        proxy = f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        urls = {"TELEGRAM_API_URL": "http://127.0.0.1:7", "LLM_BASE_URL": "http://127.0.0.1:9/v1"}
        await stage.start(TELEGRAM_PROXY=proxy, LLM_PROXY=proxy, **urls)
        await stage.ask("through the proxy")
        await stage.stop()
    assert set(ports) == {7, 9}


@pytest.mark.parametrize("seed", range(200))
def test_calls_assemble_whatever_the_indexes_and_ids(seed):
    chance = random.Random(seed)
    indexes, ids = chance.choice(["each", "zero", "none"]), chance.choice(["each", "same", "none"])
    repeats_head = chance.random() < 0.5
    calls = [(chance.choice("ab"), json.dumps({"sql": "{}" * n, "n": n})) for n in range(chance.randrange(1, 5))]
    chunks = []
    for number, (name, arguments) in enumerate(calls):
        place = {"each": {"index": number}, "zero": {"index": 0}, "none": {}}[indexes]
        head = {"each": {"id": f"id{number}"}, "same": {"id": "id"}, "none": {}}[ids]
        cuts = [0, *sorted(chance.sample(range(len(arguments)), 3)), len(arguments)]
        for position in range(4):
            full = position == 0 or repeats_head
            function = {"name": name if full else None, "arguments": arguments[cuts[position] : cuts[position + 1]]}
            chunks.append(chunk(tool_calls=[place | (head if full else {"id": ""}) | {"function": function}]))
    assert [(call.name, call.arguments) for call in assemble(*chunks, chunk("stop")).calls] == calls


def test_provider_fields_are_kept_as_they_came():
    signature = {"google": {"thought_signature": "sig"}}
    detail = {"type": "reasoning.text", "index": 0, "format": "v1"}
    built = assemble(
        chunk(role="assistant", reasoning="a", reasoning_details=[detail | {"text": "a"}], content="\ud83d"),
        chunk(role="assistant", reasoning="b", reasoning_details=[detail | {"text": "b"}], content="\ude00"),
        chunk(tool_calls=[{"id": "1", "function": {"name": "tool", "arguments": {"a": 1}}}]),
        chunk("stop", tool_calls=[{"extra_content": signature}]),
    )
    assert built.text == "😀" and built.extra == {"reasoning": "ab", "reasoning_details": [detail | {"text": "ab"}]}
    assert built.calls == (Call("1", "tool", '{"a": 1}', extra={"extra_content": signature}),)


def test_a_cut_off_call_never_runs():
    part = {"id": "1", "function": {"name": "run_command", "arguments": '{"command": "ls"}'}}
    assert "cut off" in assemble(chunk("length", tool_calls=[part])).calls[0].fault


@pytest.mark.parametrize(
    ("body", "fault"), [('{"error": {"message": "Insufficient Balance"}}', "balance"), ("<html>", "no event stream")]
)
async def test_a_200_that_is_no_stream_names_its_cause(stage, body, fault):
    async def answer(_):
        return web.Response(text=body)

    with pytest.raises(ModelError, match=fault):
        await reply(stage, LLM_BASE_URL=await stage.serve([web.post("/chat/completions", answer)]))


async def test_an_unusable_proxy_variable_is_named(stage, monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:9")
    with pytest.raises(SetupError, match="ALL_PROXY"):
        await reply(stage)


async def test_a_closed_connection_costs_no_retry(stage, monkeypatch):
    monkeypatch.setattr("bot.provider.provider.BACKOFF", ())
    hang_ups = [True]

    @web.middleware
    async def hang_up(request, handler):
        if hang_ups and hang_ups.pop():
            request.transport.close()
            return web.Response()
        return await handler(request)

    url = await stage.serve(stage.model.routes, [hang_up])
    assert (await reply(stage, LLM_BASE_URL=f"{url}/v1")).text == "re: hello" and not hang_ups


@pytest.mark.parametrize(
    "fault",
    [
        Step("No endpoints found", status=404),
        Step("image input is not supported", status=500),
        Step(chunks=[{"error": {"message": "not a multimodal model"}}]),
    ],
)
async def test_a_picture_that_the_model_cannot_see_blames_its_turn(stage, fault):
    stage.model.default = fault
    with pytest.raises(ModelError) as caught:
        await reply(stage, ModelRequest("system", [Question("this?", ("data:image/png;base64,AAAA",))]))
    assert caught.value.blames_the_turn and len(stage.model.requests) == 1


async def test_fields_that_a_provider_will_not_take_are_left_out_from_then_on(stage):
    def strict(body):
        unknown = [name for name in ("channel", "reasoning", "stream_options") if f'"{name}"' in json.dumps(body)]
        return Step(f"property '{unknown[0]}' is unsupported", status=400) if unknown else Step()

    stage.model.default, settings = strict, stage.settings(LLM_MODEL="m")
    earlier = Reply("hi", source="m@127.0.0.1", extra={"channel": "final", "reasoning": "hm"})
    async with contextlib.aclosing(Provider(settings, Secrets(settings))) as provider:
        for _ in range(2):
            await provider.reply(ModelRequest("system", [*HELLO.messages, earlier, *HELLO.messages]), ignore)
    assert len(stage.model.requests) == 4 and "channel" not in json.dumps(stage.model.requests)


async def test_mistral_gets_its_order_of_roles_and_its_kind_of_id(stage):
    history = [*HELLO.messages, Reply("", (Call("call_1", "tool", "{}"),)), Output("call_1", "x"), Question("Wrap up.")]
    await reply(stage, ModelRequest("system", history), LLM_MODEL="devstral-small")
    messages = stage.model.requests[0]["messages"]
    assert [each["role"] for each in messages[2:]] == ["assistant", "tool"]
    assert messages[0]["content"].endswith("Wrap up.") and messages[3]["content"] == "x\n\nWrap up."
    assert re.fullmatch("[a-z0-9]{9}", messages[3]["tool_call_id"])


async def test_an_address_as_azure_shows_it(stage):
    async def answer(request):
        said = f"{request.query_string} {request.headers['api-key']}"
        return web.Response(text=f"data: {json.dumps(chunk('stop', content=said))}\n\ndata: [DONE]\n\n")

    path = "/openai/deployments/d/chat/completions"
    url = await stage.serve([web.post(path, answer)]) + path + "?api-version=2024-10-21"
    assert (await reply(stage, LLM_BASE_URL=url)).text == f"api-version=2024-10-21 {KEY}"


@pytest.mark.parametrize("ending", [USAGE, chunk("STOP"), chunk("end_turn"), chunk("eos")])
def test_the_ways_to_end_a_whole_reply(ending):
    assert assemble(chunk(content="whole"), ending).text == "whole"


def test_thinking_that_is_only_in_the_total_counts_as_output():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    assert assemble(chunk("stop", content="a") | {"usage": usage}).usage == Usage(10, 0, 105)


def test_calls_repeated_in_each_chunk_count_once_and_null_means_no_arguments():
    parts = [
        {"index": 0, "id": "1", "function": {"name": "a", "arguments": '{"n": 1}'}},
        {"index": 1, "id": "2", "function": {"name": "b", "arguments": "null"}},
    ]
    nameless = chunk(tool_calls=[{"index": 0, "function": {"arguments": '{"n": 1}'}}])
    built = assemble(*[chunk(tool_calls=parts)] * 3, nameless, USAGE)
    assert built.calls == (Call("1", "a", '{"n": 1}'), Call("2", "b", "{}"))


async def test_an_endless_list_of_calls_is_not_read_to_its_end(stage):
    chunks = [chunk(tool_calls=[{"index": n, "function": {"name": "a"}}]) for n in range(2 * MAX_CALLS)]
    stage.model.script("hello", Step(chunks=chunks, gate=asyncio.Event()))
    assert len((await reply(stage)).calls) == MAX_CALLS


async def test_endless_reasoning_is_stopped(stage):
    stage.model.script("hello", Step(chunks=[chunk(reasoning_content="hm " * 10_000)] * 70, gate=asyncio.Event()))
    with pytest.raises(ModelError, match="passed 2,000,000"):
        await reply(stage)


@pytest.mark.parametrize("kind", ["text/event-stream", "text/plain"])
async def test_a_fast_stream_leaves_the_loop_to_others(stage, kind):
    async def burst(_):
        events = [chunk(content="a")] * 30_000 + [chunk("stop")]
        return web.Response(text="".join(f"data: {json.dumps(event)}\n\n" for event in events), content_type=kind)

    others = []
    settings = stage.settings(LLM_BASE_URL=await stage.serve([web.post("/chat/completions", burst)]))
    seen = []

    def emit(_):
        asyncio.get_running_loop().call_soon(others.append, True)
        seen.append(len(others))

    async with contextlib.aclosing(Provider(settings, Secrets(settings))) as provider:
        assert (await provider.reply(HELLO, emit)).text == "a" * 30_000
    assert seen[-1] >= 20_000


@pytest.mark.parametrize(
    ("model", "refusal"), [("m", "Invalid `signature` in `thinking` block"), ("claude", "Provider returned error")]
)
async def test_thinking_that_was_signed_for_another_prompt_is_left_out_and_newer_thinking_is_not(stage, model, refusal):
    def thought(signature):
        return Reply("hi", source=f"{model}@127.0.0.1", extra={"reasoning_details": [{"signature": signature}]})

    stage.model.default = lambda body: Step(refusal, status=400) if "stale" in json.dumps(body) else Step()
    history = [*HELLO.messages, thought("stale"), *HELLO.messages]
    settings = stage.settings(LLM_MODEL=model)
    async with contextlib.aclosing(Provider(settings, Secrets(settings))) as provider:
        await provider.reply(ModelRequest("taught", history), ignore)
        await provider.reply(ModelRequest("taught", [*history, thought("fresh"), *HELLO.messages]), ignore)
    assert len(stage.model.requests) == 3 and "fresh" in stage.model.seen()


async def test_caching_is_asked_for_only_where_it_must_be_and_while_it_is_taken(stage):
    await reply(stage)
    stage.model.default = lambda body: Step("unknown: cache_control", status=400) if "cache_control" in body else Step()
    await reply(stage, LLM_MODEL="anthropic/claude-sonnet")
    assert [body.get("cache_control") for body in stage.model.requests] == [None, {"type": "ephemeral"}, None]


@pytest.mark.parametrize(
    ("status", "message", "setting"),
    [
        (400, "Unsupported value: 'temperature' does not support 0.2", "LLM_EXTRA_BODY"),
        (400, "parameter.enable_thinking must be set to false", "LLM_EXTRA_BODY"),
        (400, "Function tools are not supported. Use /v1/responses or set reasoning_effort", "LLM_EXTRA_BODY"),
        (400, "gemma does not support tools", "LLM_MODEL"),
        (403, "Country, region, or territory not supported", "LLM_PROXY"),
    ],
)
async def test_a_refusal_names_the_setting_that_would_cure_it(stage, status, message, setting):
    stage.model.default = Step(message, status=status)
    with pytest.raises(ModelError) as caught:
        await reply(stage, LLM_EXTRA_BODY='{"temperature": 0.2}')
    assert all(setting in advice(caught.value, language) for language in ("en", "zh"))
    assert message in advice(caught.value, "en")
