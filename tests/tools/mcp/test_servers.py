import asyncio
import contextlib
import itertools
import json
import os
import re
import signal
import sys

import psutil
import pytest
from aiohttp import web

from bot.agent.tools import Approved, Context, NeedsApproval, OutcomeUnknown, Person, ToolError
from bot.tools.mcp.toolset import McpServers
from tests.databases import free_port
from tests.stage import until
from tests.stand_ins.model import use
from tests.tools.mcp import shop_server

OPERATOR = Context(Person(1, "operator"))
APPROVED = Context(Person(1, "operator"), grant=Approved("a1"))


@pytest.fixture
def shop(tmp_path):
    env = {"LEDGER": str(tmp_path / "ledger"), "SHOP_TOKEN": "shop-token-123"}
    lists = {"allow": ["order.status", "graph", "refund"], "approve": ["refund"]}
    return {"command": sys.executable, "args": [shop_server.__file__], "env": env, **lists}


@pytest.fixture
async def start(tmp_path, monkeypatch):
    monkeypatch.setattr("bot.tools.mcp.server.FIRST_PAUSE", 0.05)
    monkeypatch.setattr("bot.tools.mcp.server.CHECK_SECONDS", 0.1)
    async with contextlib.AsyncExitStack() as stack:

        async def start(**servers):
            (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
            toolset = McpServers(tmp_path / "mcp.json", 60, 60)
            await toolset.start()
            stack.push_async_callback(toolset.stop)
            return toolset

        yield start


async def call(toolset, name, context=OPERATOR, **arguments):
    return await {tool.name: tool for tool in toolset.tools(context)}[name].run(arguments, context)


async def status_once_up(toolset):
    async with asyncio.timeout(60):
        while True:
            with contextlib.suppress(ToolError):
                return (await call(toolset, "shop_order_status", order=1)).text
            await asyncio.sleep(0.02)


def pid_in(text):
    return int(re.search(r"pid (\d+)", text)[1])


async def test_only_the_owners_lists_decide(start, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("LLM_API_KEY", "the-bots-own")
    toolset = await start(shop=shop)
    status = (await call(toolset, "shop_order_status", order=7)).text
    assert "order 7 is paid" in status and "SHOP_TOKEN" in status and "the-bots-own" not in status
    tools = toolset.tools(OPERATOR)
    assert [tool.name for tool in tools] == ["shop_order_status", "shop_graph", "shop_refund"]
    assert tools[0].parameters["properties"] == {"order": {"type": "integer"}}
    assert toolset.tools(Context(Person(2, "analyst"))) == []

    with pytest.raises(NeedsApproval, match=re.escape('shop_refund {"order": 7, "note": "退款\\u202e"}')):
        await call(toolset, "shop_refund", order=7, note="退款\u202e")
    with pytest.raises(ToolError, match="too long to show"):
        await call(toolset, "shop_refund", order=7, note="x" * 3000)
    with pytest.raises(ToolError, match="would mask"):
        await call(toolset, "shop_refund", order=7, note="token=anything")
    assert (await call(toolset, "shop_refund", APPROVED, order=7)).text == "refunded"
    assert (tmp_path / "ledger").read_text() == "7\n"

    with pytest.raises(ToolError, match="shop_order_status failed"):
        await call(toolset, "shop_order_status", order="seven")
    graph = await call(toolset, "shop_graph")
    assert [(file.name, file.data) for file in graph.files] == [("shop_graph-1.png", shop_server.PICTURE)]
    assert "audio/wav content, left out" in graph.text and "cannot be shown" in graph.notice
    assert re.search(r"off +wipe: \d+ tokens, hints: read_only", str(await toolset.check()))

    await toolset.stop()
    assert not psutil.pid_exists(pid_in(status))


async def test_a_server_that_hangs_or_dies_is_survived(start, shop, tmp_path, monkeypatch):
    toolset = await start(shop=shop)
    first = pid_in(await status_once_up(toolset))
    with monkeypatch.context() as patch, pytest.raises(ToolError, match="timed out"):
        patch.setattr(toolset, "_timeout", 0.1)
        await call(toolset, "shop_order_status", order=-1)
    assert pid_in(await status_once_up(toolset)) == first

    with pytest.raises(OutcomeUnknown):
        await call(toolset, "shop_refund", APPROVED, order=0)
    assert pid_in(await status_once_up(toolset)) != first
    assert (tmp_path / "ledger").read_text() == "0\n"


async def test_missing_and_silent_servers_delay_no_other(start, shop, caplog):
    def python(code):
        return {"command": sys.executable, "args": ["-c", code], "allow": ["x"]}

    missing = {"command": "no-such-program", "allow": ["x"]}
    silent, failing = python("import sys; sys.stdin.read()"), python("raise SystemExit('no token was given')")
    toolset = await start(silent=silent, missing=missing, failing=failing, shop=shop)
    assert await toolset.prompt(OPERATOR) == "" and "is paid" in await status_once_up(toolset)
    with pytest.raises(ToolError, match=r"no-such-program.*nothing ran"):
        await call(toolset, "missing_x")
    with pytest.raises(ToolError, match="no token was given"):
        await call(toolset, "failing_x")
    await until(lambda: len(re.findall("missing is down", caplog.text)) >= 3)
    assert re.findall(r"missing is down.* in (\S+) s", caplog.text)[:3] == ["0.05", "0.1", "0.2"]


async def test_over_http_with_headers_until_the_server_goes(start):
    port = free_port()
    process = await asyncio.create_subprocess_exec(sys.executable, shop_server.__file__, str(port))
    try:
        headers = {"Authorization": "Bearer abc-123"}
        toolset = await start(
            shop={"url": f"http://127.0.0.1:{port}/mcp", "headers": headers, "allow": ["order.status"]}
        )
        assert "Bearer abc-123" in await status_once_up(toolset) and "abc-123" in toolset.secrets
    finally:
        os.kill(process.pid, signal.SIGKILL)
        await process.wait()
    with pytest.raises(ToolError):
        await call(toolset, "shop_order_status", order=1)


async def test_an_approved_call_that_a_gateway_gives_up_on_has_an_unknown_outcome(start, stage):
    async def gateway(request):
        message = await request.json()
        if message["method"] == "tools/call":
            return web.Response(status=504)
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "shop", "version": "1"}}
        tools = {"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]}
        result = {"initialize": hello, "tools/list": tools}.get(message["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        return web.json_response({"jsonrpc": "2.0", "id": message.get("id"), **reply})

    url = await stage.serve([web.post("/mcp", gateway)])
    with pytest.raises(OutcomeUnknown):
        await call(await start(shop={"url": f"{url}/mcp", "approve": ["refund"]}), "shop_refund", APPROVED)


async def test_calls_that_meet_an_expired_session_run_once_in_a_new_one(start, stage, monkeypatch):
    monkeypatch.setattr("bot.tools.mcp.server.CHECK_SECONDS", 60)
    sessions, ran, numbers = set(), [], itertools.count()

    async def forgetful(request):
        message, session = await request.json(), request.headers.get("Mcp-Session-Id")
        if message["method"] == "initialize":
            session = str(next(numbers))
            sessions.add(session)
            result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}}
        elif session not in sessions:
            return web.Response(status=404 if session else 400)
        elif "id" not in message:
            return web.Response(status=202)
        elif message["method"] == "tools/list":
            result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("find", "refund")]}
        else:
            ran.append(message["params"]["name"])
            result = {"content": [{"type": "text", "text": "done"}]}
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return web.json_response(reply, headers={"Mcp-Session-Id": session})

    url = await stage.serve([web.post("/mcp", forgetful)])
    toolset = await start(shop={"url": f"{url}/mcp", "allow": ["find"], "approve": ["refund"]})
    await call(toolset, "shop_find")
    sessions.clear()
    assert (await call(toolset, "shop_refund", APPROVED)).text == "done"
    sessions.clear()
    together = await asyncio.gather(*(call(toolset, "shop_find") for _ in range(4)))
    assert {result.text for result in together} == {"done"}
    assert ran == ["find", "refund", "find", "find", "find", "find"] and sessions == {"2"}


async def test_stopping_is_not_lost_when_the_connection_fails_at_that_moment(start, shop, monkeypatch):
    attempts = []

    async def fail_on_leaving(server, stderr):
        attempts.append(server.name)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        raise ConnectionError

    monkeypatch.setattr("bot.tools.mcp.server.McpServer._stay_connected", fail_on_leaving)
    toolset = await start(shop=shop)
    await until(lambda: attempts)
    await toolset.stop()
    assert attempts == ["shop"]


async def test_doctor_names_a_refused_token_and_a_misspelt_tool(start, shop, stage):
    async def refuse(_):
        return web.Response(status=401)

    url = await stage.serve([web.route("*", "/mcp", refuse)])
    toolset = await start(locked={"url": f"{url}/mcp"}, shop=shop | {"allow": ["grpah"]})
    faults = [text for verdict, text in await toolset.check() if verdict == "FAIL"]
    assert faults == ['locked is down: HTTP 401: check its "headers"', "shop has no tool named grpah"]


async def test_in_the_chat_secrets_are_masked_and_a_tap_outlives_a_restart(stage, shop):
    file = stage.logs / "mcp.json"
    file.write_text(json.dumps({"mcpServers": {"shop": shop}}))
    await stage.start(MCP_CONFIG=file)
    await stage.ask("status", use("shop_order_status", order=7))
    assert "'SHOP_TOKEN': '***'" in stage.model.outputs()[-1]
    await stage.ask("its file", use("run_command", command="cat mcp.json"))
    assert "never readable" in stage.model.outputs()[-1]
    await stage.ask("graph", use("shop_graph"))
    await until(lambda: stage.telegram.calls("sendPhoto"))

    prompt = await stage.approval("refund it", use("shop_refund", order=4711))
    assert "4711" in prompt["text"] and not (stage.folder / "ledger").exists()
    await stage.start(MCP_CONFIG=file)
    await stage.tap(prompt, "Approve")
    await stage.shown("re: refund it")
    assert (stage.folder / "ledger").read_text() == "4711\n"
