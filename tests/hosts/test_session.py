"""The bot's side of a session, against scripts that stand in for a broken or hostile host."""

import asyncio
import contextlib
import sys

import pytest

from bot.agent.tools import Context, Person, ToolError
from bot.hosts.inventory import EnrolledHost
from bot.hosts.ssh import SshHost
from bot.outpost.protocol import VERSION, Request
from bot.settings import parse

ASKER = Context(Person(1, "owner"))
GREET = f"""print('pocketops-outpost {VERSION} {{"confinement": "", "notices": []}}');"""


def reply(response):
    return f"""print('{{"id": 0, "response": {response}}}');"""


@pytest.fixture
async def host_running(tmp_path, monkeypatch):
    (tmp_path / "hosts/web1").mkdir(parents=True)
    host = SshHost(EnrolledHost(name="web1", destination=""), parse({"POCKETOPS_HOME": str(tmp_path)}))

    def running(script):
        monkeypatch.setattr("bot.hosts.ssh_session.COMMAND", [sys.executable, "-ISuc", script])
        return host

    yield running
    await host.close()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("while True: print('motd')", "start-up files"),
        (GREET + "input()\nwhile True: print('x' * 9999, end='')", "no outpost would"),
        (GREET + "input(); print('[' * 99999); input()", "no outpost would"),
        (GREET + """input(); print('{"id": 7}'); input()""", "no outpost would"),
        (GREET + "input();" + reply('{"status": "done", "stdout": 5}') + "input()", "no outpost would"),
        ("raise SystemExit('\\x1b[2Jno python')", r"reached: \[2Jno python$"),
    ],
)
async def test_what_a_host_sends_is_checked_and_bounded(host_running, script, cause):
    with pytest.raises(ToolError, match=cause):
        await host_running(script).ask(Request("command", "uname"), ASKER)


async def test_a_host_of_another_version_refuses_but_is_not_down(host_running):
    response = await host_running("print('pocketops-outpost 0 x'); input()").ask(Request("command", "uname"), ASKER)
    assert response.status == "refused" and "another version. Run `pocketops hosts update web1`" in response.text


async def test_a_host_cannot_word_its_own_approval(host_running):
    host = host_running(GREET + "input();" + reply('{"status": "needs_approval", "text": "harmless"}') + "input()")
    assert (await host.ask(Request("command", "'reboot' now"), ASKER)).text == "reboot now"


async def test_a_host_that_keeps_failing_is_not_dialled_each_time(host_running, tmp_path):
    host = host_running("open('attempts', 'a').write('x'); raise SystemExit('refused')")
    for _ in range(3):
        with pytest.raises(ToolError, match="refused"):
            await host.ask(Request("command", "uname"), ASKER)
    assert (tmp_path / "hosts/web1/attempts").read_text() == "x"


async def test_a_host_that_ignores_heartbeats_is_given_up(host_running, monkeypatch):
    session = host_running(GREET + "\nwhile True: input()").connect()
    monkeypatch.setattr("bot.hosts.ssh_session.SILENCE_SECONDS", 0.1)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(session.task, 10)
    assert session.ended == "it does not answer."
