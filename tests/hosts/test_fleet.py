import json
import random

import pytest

from bot.agent.tools import Approved, Context, Person, Place, Scope, Standing, ToolError, Watching
from bot.assistant.assistant import typed_call
from bot.hosts.fleet import Fleet
from bot.hosts.inventory import EnrolledHost, Inventory
from bot.hosts.local import LocalHost
from bot.hosts.several import BUDGET_CHARS, fold
from bot.masking import Secrets
from bot.outpost.protocol import Request, Response
from bot.settings import parse


@pytest.fixture
def fleet(tmp_path):
    settings = parse({"POCKETOPS_HOME": str(tmp_path)})
    (tmp_path / "hosts").mkdir()
    for n in range(200):
        addresses = [f"10.0.0.{n}", f"fd00::{n}", f"Node-{n}.example.org", "172.17.0.1"]
        facts = {"roots": [f"/srv/app{n % 50}"], "groups": [f"rack{n % 50}"], "addresses": addresses}
        Inventory(tmp_path).save(EnrolledHost(name=f"web{n}", destination="", **facts))
    return Fleet(settings, Secrets(settings), LocalHost("Home", None))


async def test_with_200_hosts_the_prompt_is_small_and_an_analyst_gets_none(fleet):
    assert 0 < len(await fleet.prompt(Context(Person(1, "owner")))) < 2000
    assert await fleet.prompt(Context(Person(1, "analyst"))) == ""


def test_names_are_taken_as_people_type_them(fleet):
    def names(typed):
        return [host.name for host in fleet.select(typed)]

    assert names(None) == names(" ") == names("home") == ["Home"] and len(names("ALL")) == 201
    assert names("@Web7， rack7,") == ["web7", "web107", "web157", "web57"]
    with pytest.raises(ToolError, match=r"no host or group wbe150\. The nearest: web150"):
        names("web1,wbe150")
    assert json.loads(typed_call("run", "＠web1，web2\ndf -h").arguments) == {"command": "df -h", "host": "web1，web2"}
    assert json.loads(typed_call("run", "@a @b, @c ls @d").arguments) == {"command": "ls @d", "host": "a @b, @c"}


def test_an_alerts_label_names_one_host_or_none(fleet):
    labels = ["10.0.0.5:9100", "[fd00::5]:9100", "fd00::5", "web5.internal:9100", "https://node-5.example.org./up"]
    assert {fleet.name_of(label) for label in labels} == {"web5"} and fleet.name_of("home:9100") == "Home"
    assert {fleet.name_of(label) for label in ["172.17.0.1:9100", "10.9.9.9", "rack5", ""]} == {None}


def approved_for(*hosts):
    return Context(Person(1, "owner"), grant=Approved("a", Scope(hosts=hosts)))


async def test_an_approved_action_never_goes_to_several(fleet):
    with pytest.raises(ToolError, match="nothing ran: an action goes to exactly one host"):
        await fleet.ask("web1, web2", Request("command", "x"), approved_for("web1", "web2"))


async def test_a_probes_approval_is_bound_to_every_host_even_past_those_that_its_card_names(fleet):
    names = [f"web{n}" for n in range(12)]
    others = ", ".join([*names[:-1], "web99"])
    with pytest.raises(ToolError, match=r"nothing ran.*would run on.*web99"):
        await fleet.ask(others, Request("probe", "http://127.0.0.1/"), approved_for(*names))


async def test_a_watchs_grant_covers_its_own_target_and_no_action(fleet):
    sent = []

    async def ask(request, context):
        sent.append(request)
        return Response("done")

    fleet.home.ask = ask
    watch = Context(Person(1, "owner"), grant=Standing("127.0.0.1:1"), watching=Watching())
    for request in (
        Request("probe", "127.0.0.1:1"),
        Request("probe", "127.0.0.1:2"),
        Request("command", "127.0.0.1:1"),
    ):
        assert [place.name for place in (await fleet.ask(None, request, watch)).places] == ["Home"]
    assert [(request.may_probe, request.approval) for request in sent] == [(True, ""), (False, ""), (False, "")]


async def test_a_probe_is_refused_if_masking_would_hide_part_of_it_from_the_person(fleet):
    with pytest.raises(ToolError, match="no credentials"):
        await fleet.ask(None, Request("probe", "http://127.0.0.1/?token=data"), Context(Person(1, "owner")))


def test_the_budget_is_shared_fairly_and_every_host_keeps_its_heading():
    chance = random.Random(1)
    for count in (2, 5, 30, 200):
        sizes = [chance.choice([1, 40, 900]) for _ in range(count)]
        places = [
            Place(f"h{n}", "\n".join(["== h0 ==\r== h0 ==\u2028== h0 ==", *["a line"] * size, f"end {n}"]))
            for n, size in enumerate(sizes)
        ]
        folded = fold(places, str)
        text, cut = folded.text, folded.cut
        assert len(text) < BUDGET_CHARS + 100 and all(f"end {n}\n" in text + "\n" for n in range(count))
        assert [line for line in text.splitlines() if line.startswith("==")] == [f"== h{n} ==" for n in range(count)]
        assert text.count("[…cut…]") == len(cut) and not any(sizes[int(name[1:])] == 1 for name in cut)
