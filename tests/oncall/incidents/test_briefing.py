import asyncio
import json
import time

from bot.agent.messages import Output, Step
from bot.oncall.incidents import briefing
from bot.store.alerts import Alert, Source
from bot.store.incidents import Incident, Member
from tests.alerting import alert, under
from tests.stand_ins import model


def stamp(ago):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - ago))


async def test_the_first_request_holds_the_hosts_logs_and_changes_and_a_failure_shows_their_main_lines(stage, sender):
    routine = "".join(f"{stamp(ago)} INFO order {ago} paid\n" for ago in range(7200, 0, -10))
    (stage.logs / "shop.log").write_text(f"{routine}{stamp(5)} ERROR <b>pool</b> is exhausted, password=hunter2abc\n")
    (stage.logs / "pool.conf").write_text("size = 4\n")
    stage.model.default = model.Step("no such key", status=401)
    await sender.send(alert("CheckoutErrors") | {"startsAt": stamp(60)})
    failure = await under(stage, await stage.shown("CheckoutErrors"), "could not be finished")

    sent = stage.model.seen()
    assert "pool</b> is exhausted" in sent and "pool.conf" in sent and "hunter2" not in sent
    assert "create_watch" not in json.dumps(stage.model.requests[0]["tools"])
    assert "web-1: New in shop.log" in failure["text"] and "<b>pool</b> is exhausted" in failure["text"]
    assert "pool.conf" in failure["text"] and "order" not in failure["text"] and "hunter2" not in failure["text"]
    await stage.tap(failure, "Steps")
    assert "read_logs" in (await stage.shown("1. host_history"))["text"]
    assert "read_logs" in (await stage.say("/audit", "Investigation"))["text"]


def incident(*hosts, age=90):
    since = time.time() - age
    source = Source(id="address:1", chat="1", creator=1, language="en")
    shared = {"source": source, "status": "firing", "since": since, "changed": since, "heard": since}
    members = {host: Member(key=host, alert=Alert(key=host, name="Down"), hosts=[host], **shared) for host in hosts}
    return Incident(id="i", chat="1", creator=1, language="en", opened=since, severity="critical", members=members)


async def test_it_is_bounded_in_hosts_time_and_size_and_says_what_it_left(monkeypatch):
    monkeypatch.setattr(briefing, "WAIT_SECONDS", 0.05)

    async def run(call):
        if call.name == "host_history":
            await asyncio.Event().wait()
        return Step(call, Output(call.id, "NEW: first\n" + "日志\n" * 9000 + "NOT READ: last"))

    def known(label):
        return label if label.startswith("web") else None

    def peers_of(hosts):
        return ["db1"]

    boxed = incident("web1")
    boxed.members["web1"].alert.labels = {"container": "shop-1"}
    assert "container:shop-1" in (await briefing.gather(boxed, known, peers_of, run)).steps[2].call.arguments
    nameless = incident("web1")
    nameless.members["web1"].hosts = []
    assert '"host": "db1"' in (await briefing.gather(nameless, known, peers_of, run)).steps[1].call.arguments
    assert await briefing.gather(incident("elsewhere"), known, peers_of, run) == briefing.Briefing()
    found = await briefing.gather(incident("elsewhere", *(f"web{n}" for n in range(8))), known, peers_of, run)
    history, logs = found.steps
    assert history.output.failed and "no result within" in history.output.text
    assert json.loads(logs.call.arguments)["host"] == "web0,web1,web2,web3,web4,web5"
    assert json.loads(logs.call.arguments)["start"] == "-17m" and found.remarks == ["Not looked at yet: web6, web7."]
    text = logs.output.text
    assert text.startswith("NEW") and text.endswith("last") and len(text.encode()) < 7000 and logs.output.truncated

    old = await briefing.gather(incident("web1", age=10**7), known, peers_of, run)
    assert json.loads(old.steps[1].call.arguments)["peers"] == "db1"
    assert "-1440m" in old.steps[1].call.arguments and "began before" in old.remarks[0]
