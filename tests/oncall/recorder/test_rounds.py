import asyncio
import os
import random
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bot.agent.tools import ToolError
from bot.masking import Secrets
from bot.oncall.recorder.recorder import Recorder, keeper_of
from bot.oncall.recorder.replies import BadReply, SampleReply, read_reply
from bot.outpost.protocol import Response
from bot.store import recordings
from bot.store.connection import DAY, Batch
from bot.store.recordings import Presence
from bot.store.samples import Change, Sample
from tests.recording import PlayedHost, busy_sample, survey
from tests.stage import until


async def test_each_outcome_reaches_an_observer_and_a_gap_is_a_gap(desk):
    host = PlayedHost()
    lost = ToolError("the host cannot be reached")
    for host.reply in (None, Response("refused", "update"), {"sample": {"cpu": "high"}}, lost, lost, lost, None):
        await desk.scribe.record(host)
    told = [(done.state.outcome, done.state.streak, bool(done.sample)) for done in desk.rounds]
    down = [("unreachable", streak, False) for streak in (1, 2, 3)]
    assert told == [("sampled", 1, True), ("outdated", 1, False), ("failed", 1, False), *down, ("sampled", 1, True)]
    assert await desk.store.get("GET", "observed") == b"7"
    first, last = await desk.recordings.latest_samples("web1", 10)
    (gap,) = await desk.recordings.changes("web1", 0)
    assert (gap.kind, gap.subject, gap.since, gap.at) == ("gap", "unreachable", first.at, last.at)


async def test_rounds_that_end_at_the_same_time_by_the_clock_are_all_stored(desk, monkeypatch):
    now = time.time()
    monkeypatch.setattr("bot.oncall.recorder.scribe.time", SimpleNamespace(time=lambda: now))
    host = PlayedHost()
    host.reply = ToolError("the host cannot be reached")
    for _ in range(3):
        await desk.scribe.record(host)
    assert (await desk.recordings.state("web1")).streak == 3


async def test_every_fifth_sample_is_a_survey_and_the_clock_a_reboot_and_a_kill_are_noticed(desk):
    host = PlayedHost()
    host.reply = {"survey": survey()}
    await desk.scribe.record(host)
    host.reply = None
    for _ in range(4):
        await desk.scribe.record(host)
    host.ahead = -90
    host.reply = {"sample": busy_sample(boot_id="other", uptime=0, oom_kills=2)}
    await desk.scribe.record(host)
    assert ["survey" in request.arguments for request in host.requests] == [True, False, False, False, False, True]
    assert desk.rounds[-2].sample.clock_offset == 0
    assert desk.rounds[-1].sample.clock_offset == pytest.approx(-90, abs=5)
    assert [(change.kind, change.amount) for change in desk.rounds[-1].changes] == [("reboot", 0), ("oom", 2)]


async def test_changes_are_found_against_the_stored_stock_and_what_was_skipped_has_not_gone(desk):
    host = PlayedHost()
    scribe = replace(desk.scribe, observers=[])
    files = {"/a/x.conf": "1", "/b/y.conf": "1", "/a/z.conf": "1"}
    host.reply = {"survey": survey(files={"items": files}, packages={"items": {"curl": "7"}}, ports={"items": {}})}
    await scribe.record(host)
    assert await desk.recordings.changes("web1", 0) == []
    many = {"items": {str(port): "root" for port in range(50)}}
    later = survey(
        files={"items": {"/a/x.conf": "2"}, "skipped": ["/b"]}, packages={"items": {"curl": "8"}}, ports=many
    )
    added = [["db:", "  password: |", "    correct horse"], ["[db]", "pool = 9"]]
    later["edits"] = {"/a/x.conf": {"before": "1", "removed": [["pool = 5"]], "added": added, "more": 0}}
    host.reply = {"survey": later}
    await scribe.record(host)
    await scribe.record(host)
    changes = await desk.recordings.changes("web1", 0)
    assert {(each.subject, each.before, each.after) for each in changes if each.kind != "port"} == {
        ("/a/x.conf", "1", "2"),
        ("/a/z.conf", "1", ""),
        ("curl", "7", "8"),
    }
    assert [each.lines for each in changes if each.lines] == [
        ["- pool = 5", "+ ***  (in db > password)", "+ pool = 9  (in [db])"]
    ]
    assert sorted(each.amount for each in changes if each.kind == "port") == [0] * 40 + [10]


async def test_a_round_is_stored_once_and_an_observers_fault_costs_no_sample(desk):
    async def faulty(batch, done):
        batch.add("SET", "half", 1)
        await both.wait()
        raise RuntimeError

    both = asyncio.Barrier(2)
    scribe = replace(desk.scribe, observers=[faulty])
    await asyncio.gather(scribe.record(PlayedHost()), scribe.record(PlayedHost()))
    assert len(await desk.recordings.latest_samples("web1", 10)) == 1
    assert not await desk.store.get("EXISTS", "half")


def test_a_reply_is_masked_cut_and_bounded(stage):
    secrets = Secrets(stage.settings())

    def read(**fields):
        return read_reply(SampleReply, {"received": 1, "replied": 1, "sample": fields}, secrets).sample

    line = "worker --password=hunter2hunter2 \n== db1 ==\x1b \ud800" + "x" * 9000
    (process,) = read(processes=[{"pid": 1, "name": "w", "line": line}]).processes
    assert process.line.startswith("worker --password=*** == db1 == ") and len(process.line) < 150
    deep = []
    for _ in range(50):
        deep = [deep]
    for fields in ({"cpu": float("nan")}, {"cpu": -1}, {"ports": [1] * 101}, {"x": deep}, {"x": [0] * 40_000}):
        with pytest.raises(BadReply):
            read(**fields)


async def test_a_series_keeps_to_its_age_and_its_size(desk, stage):
    now = time.time()
    batch = Batch()
    recordings.add_sample(batch, "web1", Sample(at=now - 2 * DAY - 1))
    recordings.add_sample(batch, "web1", Sample(at=now - 2 * DAY + 60))
    noise = [Change(at=now - age, kind="sudo", after=os.urandom(900).hex()) for age in range(1000)]
    recordings.add_changes(batch, "web1", noise)
    await desk.store.commit(batch)
    await desk.recordings.trim("web1")
    assert [sample.at for sample in await desk.recordings.samples("web1", 0, now)] == [now - 2 * DAY + 60]
    assert (await desk.recordings.changes("web1", 0))[-1].at == now
    assert 400_000 < await stage.redis.memory_usage("pocketops:7001:recording:web1:changes", samples=0) < 560_000


async def test_a_crowded_redis_loses_samples_and_still_takes_what_observers_write(desk, stage):
    batch = Batch()
    for age in range(300):
        recordings.add_sample(batch, "web1", Sample(**busy_sample(at=time.time() - age)))
    await desk.store.commit(batch)
    await stage.redis.config_set("maxmemory", 1)
    host = PlayedHost()
    recorder = Recorder(SimpleNamespace(select=lambda _: [host]), replace(desk.scribe, every=0.02))
    running = asyncio.create_task(recorder.run())
    await until(lambda: len(desk.rounds) >= 4)
    assert await desk.recordings.count_samples("web1", 0, time.time()) < 300
    assert int(await desk.store.get("GET", "observed")) >= 3
    running.cancel()
    await asyncio.wait([running])


async def test_replicas_share_the_hosts_and_one_takes_over_from_another(desk):
    def replica():
        hosts = {f"web{number}": PlayedHost(f"web{number}") for number in range(20)}
        fleet = SimpleNamespace(select=lambda name: list(hosts.values()) if name == "all" else [hosts[name]])
        return hosts, asyncio.create_task(Recorder(fleet, replace(desk.scribe, every=0.1)).run())

    def asked(hosts):
        return {name for name, host in hosts.items() if len(host.requests) >= 3}

    first, first_running = replica()
    second, second_running = replica()
    await until(lambda: len(asked(first) | asked(second)) == 20)
    assert asked(first) and asked(second) and not asked(first) & asked(second)
    first_running.cancel()
    await until(lambda: len(asked(second)) == 20)
    second_running.cancel()
    await asyncio.wait([first_running, second_running])


def test_a_host_goes_only_to_a_process_that_has_it():
    chance = random.Random(1)
    for _ in range(50):
        present = {str(chance.random()): Presence(0, hosts) for hosts in (["a", "home1"], ["a", "home2"])}
        assert [keeper_of(host, present) for host in ("home1", "home2", "b")] == [*present, ""]


async def test_a_sample_as_it_was_first_stored_can_still_be_read(desk):
    packed = bytes.fromhex("78bb8a7a139583244053508c805d6568a4678a6c776c2d00a1560995")
    await desk.store.write(("ZADD", "recording:web1:samples", 5, packed))
    assert await desk.recordings.samples("web1", 0, 9) == [Sample(at=5, cpu=12.5, ports=[22])]
