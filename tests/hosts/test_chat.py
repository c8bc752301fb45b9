import asyncio
import signal

from aiohttp import web

from tests.stage import OPERATOR, until
from tests.stand_ins.model import use


async def result(stage, tool="run_command", **arguments):
    await stage.ask(f"question {len(stage.model.requests)}", use(tool, **arguments))
    return stage.model.outputs()[-1]


async def test_hosts_are_asked_by_name_and_group_and_keep_their_own_rules(stage, servers):
    await stage.start()
    assert "host" not in await parameters(stage)
    web1, web2 = await asyncio.gather(
        servers("web1", ["--group", "web", "--action", "mkdir {blue,green}"]), servers("web2", ["--group", "Web"])
    )
    assert "host" in await parameters(stage)  # with no restart
    assert await result(stage, command="cat app.log", host="WEB2") == "written on web2\n(host: web2)"
    assert await result(stage, command="uname", host="all") == "== web-1, web1, web2 ==\nLinux"
    await stage.say("/run @web1, web2 cat app.log", "== web1 ==\nwritten on web1\n== web2 ==\nwritten on web2")
    await stage.say("/hosts", "web1 · web · connected")
    outside = await result(stage, command=f"cat {stage.logs}/app.log", host="web1")
    assert outside.startswith("Error:") and "--root" in outside
    assert len(web1.running("outpost.pyz")) == 2  # one session and its launcher served them all

    assert "exactly one host" in await result(stage, command="mkdir blue", host="web")
    assert (await result(stage, command="mkdir blue", host="web2")).startswith("Error:")
    card = await stage.approval("make it", use("run_command", command="mkdir  'blue'", host="web1"))
    assert "mkdir blue" in card["text"] and "web1" in card["text"] and not (web1.logs / "blue").exists()
    await stage.tap(card, "✅ Approve")
    await stage.shown("re: make it")
    assert (web1.logs / "blue").is_dir() and not (web2.logs / "blue").exists()


async def parameters(stage):
    await stage.ask(f"question {len(stage.model.requests)}")
    tools = {tool["function"]["name"]: tool["function"] for tool in stage.model.requests[-1]["tools"]}
    return tools["run_command"]["parameters"]["properties"]


async def test_a_frozen_host_costs_only_its_part_and_a_probe_waits_unless_listed(stage, servers, monkeypatch):
    asked = []

    async def page(request):
        asked.append(request.path_qs)
        return web.Response(status=503, text="warming up")

    url = await stage.serve([web.get("/health", page)]) + "/health"
    web1 = await servers("web1")
    await stage.start(PROBE_TARGETS=url, TOOL_TIMEOUT=2)
    assert "HTTP 503" in await result(stage, "probe", target=url, host="web1")
    card = await stage.approval("and this", use("probe", target=f"{url}?x=1", host="all"))
    assert f"{url}?x=1" in card["text"] and "web-1, web1" in card["text"] and asked == ["/health"]
    await stage.tap(card, "✅ Approve")
    await stage.shown("re: and this")
    assert asked[1:] == ["/health?x=1"] * 2

    monkeypatch.setattr("bot.hosts.ssh.GRACE_SECONDS", 0)
    for process in web1.running("outpost.pyz"):
        process.send_signal(signal.SIGSTOP)
    answer = await stage.say("/run @all cat app.log", "disk is full")
    assert "did not answer within 2 s" in answer["text"] and "No result from web1." in answer["text"]
    monkeypatch.setattr("bot.hosts.ssh.GRACE_SECONDS", 30)
    await web1.stop()
    await web1.start()
    await stage.say("/hosts", "last connection failed")
    await stage.say("/run @web1 cat app.log", "written on web1")


async def test_a_command_ends_with_its_session_and_an_action_does_not(stage, servers):
    web1 = await servers("web1", ["--action", "sleep 100"])
    await stage.start()
    stage.telegram.write(OPERATOR, "/run @web1 vmstat 1 15")
    (command,) = await until(lambda: web1.running("vmstat"))
    await stage.tap(await stage.say("/run @web1 sleep 100", "Approve this?"), "✅ Approve")
    (action,) = await until(lambda: web1.running("sleep 100"))
    try:
        outpost = web1.running("outpost.pyz")
        action.parent().parent().kill()  # the session's sshd
        await stage.shown("outcome is unknown")
        await until(lambda: not any(map(alive, [command, *outpost])), seconds=10)
        assert alive(action)
    finally:
        action.kill()


def alive(process):
    return process.is_running() and process.status() != "zombie"
