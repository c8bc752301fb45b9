"""The checks and their judging, with no I/O."""

import random
from pathlib import Path

import pytest

from bot.agent.tools import Place
from bot.oncall.monitor.judging import judge
from bot.oncall.monitor.observations import Blind
from bot.oncall.monitor.on_hosts import RECENT_SAMPLES, Contact, SampleView
from bot.oncall.monitor.on_targets import Probed
from bot.oncall.monitor.standard import BY_NAME, OF_SAMPLE
from bot.store.monitoring import CheckMemory
from bot.store.samples import BusyProcess, Change, Filesystem, FolderSize, HostState, Sample, TroubledUnit

GB = 10**9
DAY = 86400
HOG = BusyProcess(pid=7, name="hog", unit="shop.service", cpu=180, memory=3 * GB, io=5e7)
HEALTHY = {
    "cpu": 99,
    "memory": 80,
    "cpu_pressure": 99,
    "load": 5,
    "cores": 2,
    "memory_pressure": 2,
    "io_pressure": 30,
    "oom_kills": 0,
}


def disk(percent, inodes=1):
    used = round(percent * GB)
    return [Filesystem(mount="/var", used=used, free=100 * GB - used, inodes_used=inodes, inodes_free=100 - inodes)]


def views(*rounds, folders=()):
    earlier = []
    for minute, fields in enumerate(rounds):
        sample = Sample(**HEALTHY | {"at": 60 * minute, "filesystems": disk(50), "processes": [HOG]} | fields)
        yield SampleView(sample, earlier[-RECENT_SAMPLES:], fields.get("changes", ()), folders)
        earlier.append(sample)


def news(name, seen_in_turn, limit=None):
    """Each change of state, with its round and its words."""
    check = BY_NAME[name]
    memory = CheckMemory()
    states = {}
    told = []
    for number, view in enumerate(seen_in_turn):
        for ruling in judge(check, check.look(view), memory, 60 * number, limit):
            if states.get(ruling.subject) != ruling.state:
                told.append((number, ruling.state, words(ruling.observation)))
            states[ruling.subject] = ruling.state
    return told


def words(observation):
    if not observation:
        return ""
    assert all(phrase.worded("zh") for phrase in observation.text)
    return "\n".join([*(phrase.worded("en") for phrase in observation.text), *observation.evidence])


def unit(restarts, state="restarting", kind="unit"):
    return {"units": [TroubledUnit(name="shop", kind=kind, state=state, restarts=restarts, result="exit-code 1")]}


CRAMPED = BusyProcess(pid=9, name="nginx", descriptors=1000, descriptor_limit=1024)
FAULTS = [
    ("disk", [{"filesystems": disk(93)}], "93% used, 7 GB free.\n40 GB (+2 GB) /var/log/shop"),
    ("inodes", [{"filesystems": disk(10, inodes=97)}], "97% of inodes"),
    ("filling", [{"filesystems": disk(20 + n / 10)} for n in range(21)], "Full in about 13 h, at 6 GB an hour"),
    ("filling", [{"filesystems": disk(20, inodes=n)} for n in range(21)], "Out of inodes in about 1 h 20"),
    ("mount", [{"filesystems": [Filesystem(mount="/nfs", hung=True)]}] * 3, "does not answer"),
    ("oom", [{"changes": [Change(at=0, kind="oom", subject="java", amount=2)]}], "Likely: java\nhog[7]"),
    ("memory", [{"memory": 97}] * 6, "hog[7] shop.service"),
    ("cpu_wait", [{"cpu_pressure": 95, "load": 9, "cores": 2}] * 16, "CPU 180%"),
    ("memory_wait", [{"memory_pressure": 30}] * 6, "3 GB"),
    ("io_wait", [{"io_pressure": 80}] * 11, "I/O 50 MB/s"),
    ("reboot", [{}, {"uptime": 40, "changes": [Change(at=0, kind="reboot")]}], "up for 40 s"),
    ("clock", [{"clock_offset": -300}] * 3, "behind"),
    ("unit_loop", [{}, unit(0), unit(1), unit(2), unit(3)], "exit-code 1"),
    ("unit_loop", [unit(5, "failed")], "now stays down"),
    ("unit_failed", [unit(0, "failed")], "exit-code 1"),
    ("container_loop", [unit(10, kind="container"), unit(16, kind="container")], "16"),
    ("container_failed", [unit(0, "failed", "container")], "exit-code 1"),
    ("descriptors", [{"processes": [CRAMPED]}] * 2, "1,000 of 1,024"),
]


@pytest.mark.parametrize(("name", "rounds", "evidence"), FAULTS)
def test_a_fault_fires_at_its_last_round_with_its_evidence(name, rounds, evidence):
    folders = [FolderSize(path="/variable", size=1), FolderSize(path="/var/log/shop", size=40 * GB, grew=2 * GB)]
    ((number, state, text),) = news(name, views(*rounds, folders=folders))
    assert number == len(rounds) - 1 and state in ("firing", "once")
    assert evidence in text and "/variable" not in text


def test_every_check_of_a_sample_has_a_fault_above_and_every_check_a_row_in_the_manual():
    assert {name for name, *_ in FAULTS} == {check.name for check in OF_SAMPLE}
    manual = (Path(__file__).parents[3] / "docs/monitoring.md").read_text()
    assert [name for name in BY_NAME if f"`{name}`" not in manual] == []


def test_a_busy_host_with_bursts_one_large_copy_and_one_restart_of_an_old_unit_raises_nothing():
    rounds = []
    for minute in range(90):
        fields = {"filesystems": disk(40 + minute / 1000 + (25 if minute > 30 else 0) + minute % 7)}
        if minute % 4:
            fields |= {"load": 20, "io_pressure": 90, "memory_pressure": 50, "memory": 98}
        if 40 < minute < 50:
            fields |= unit(57)
        rounds.append(fields)
    assert [check.name for check in OF_SAMPLE if news(check.name, views(*rounds))] == []


def test_quick_samples_make_no_burst_lasting_and_foretell_only_what_is_near():
    memory = CheckMemory()
    check = BY_NAME["io_wait"]
    (view,) = views({"io_pressure": 90})
    assert not any(judge(check, check.look(view), memory, second) for second in range(100))
    assert not news("filling", views(*({"at": n, "filesystems": disk(20 + n / 100)} for n in range(30))))
    assert news("filling", views(*({"at": n, "filesystems": disk(20 + n)} for n in range(30))))


@pytest.mark.parametrize("seed", range(5))
def test_a_value_that_hovers_at_its_limit_fires_once_and_ends_only_well_below(seed):
    chance = random.Random(seed)
    rounds = [{"filesystems": disk(chance.uniform(88, 92))} for _ in range(100)] + [{"filesystems": disk(80)}]
    assert [state for _, state, _ in news("disk", views(*rounds))] == ["firing", "over"]
    assert news("disk", views(*rounds), limit=95) == []


def test_what_cannot_be_seen_is_never_over_and_a_persons_restart_ends_a_loop():
    blind = {"unseen": ["units"]}
    told = news("unit_failed", views(unit(0, "failed"), blind, unit(0, "failed"), blind, blind, blind, {}))
    assert [each[:2] for each in told] == [(0, "firing"), (5, "unseen"), (6, "over")]
    hung = {"filesystems": [Filesystem(mount="/var", hung=True)]}
    assert len(news("disk", views({"filesystems": disk(95)}, hung, hung))) == 1
    closed = {"filesystems": [Filesystem(mount="/var")]}
    assert len(news("disk", views({"filesystems": disk(95)}, closed, closed))) == 1
    told = news("unit_loop", views(unit(1), unit(9), unit(17), unit(0)))
    assert [each[:2] for each in told] == [(1, "firing"), (3, "over")]


def test_a_loop_is_over_once_it_has_paused_for_several_times_its_own_pace():
    quick = news("unit_loop", views({}, *map(unit, [9, 21, 33, *[35] * 25])))
    assert [each[:2] for each in quick] == [(2, "firing"), (5, "over")]
    slow = news("unit_loop", views({}, *(unit(1 + minute // 5) for minute in range(60))))
    assert [each[:2] for each in slow] == [(11, "firing")]


def test_a_host_is_down_at_its_third_miss_and_the_network_is_suspected_only_if_all_went_at_once():
    def lost(streak):
        return HostState(outcome="unreachable", streak=streak, why="timed out")

    def told(other):
        return news("down", [Contact(lost(n), {"web1": lost(n), "web2": other}) for n in (1, 2, 3)])

    assert told(HostState()) == told(lost(500)) == [(2, "firing", "No answer 3 times in a row: timed out")]
    assert "own network" in told(lost(2))[0][2]
    outdated = [Contact(HostState(outcome="outdated", streak=n), {}) for n in range(1, 9)]
    assert news("down", outdated) == []
    assert "hosts update" in news("samples", outdated)[0][2] and BY_NAME["samples"].severity == "info"


@pytest.mark.parametrize(
    ("fields", "is_down"),
    [
        ({"data": {"status": 200}}, False),
        ({"data": {"status": 401}}, False),
        ({"data": {"status": 502}}, True),
        ({"exit_code": 1}, True),
    ],
)
def test_a_target_is_down_if_it_gives_no_answer_or_an_error(fields, is_down):
    assert bool(news("target", [Probed(Place("bot", summary="its words", **fields), 0)] * 2)) == is_down
    assert isinstance(BY_NAME["target"].look(Probed(Place("bot", error="refused"), 0)), Blind)


@pytest.mark.parametrize(
    ("life", "left", "fault", "fires"),
    [(90, 40, "", False), (90, 13, "", True), (6, 3, "", False), (6, 1, "", True), (90, 80, "self-signed", True)],
)
def test_a_certificate_warns_when_it_is_invalid_or_should_have_been_renewed(life, left, fault, fires):
    found = {"about": "shop", "fault": fault, "start": (left - life) * DAY, "end": left * DAY}
    assert bool(news("certificate", [Probed(Place("bot", data={"certificate": found}), 0)])) == fires


def test_a_containers_alert_reads_its_log_with_its_own_engine_and_inodes_are_counted_by_folder():
    failed = TroubledUnit(name="api", kind="container", state="failed", engine="podman")
    (view,) = views({"units": [failed], "filesystems": disk(5, inodes=99)})
    (container,) = BY_NAME["container_failed"].look(view)
    assert (container.lookup.command, container.labels) == ("podman logs --tail 8 api", {"container": "api"})
    assert BY_NAME["inodes"].look(view)[0].lookup.command.startswith("du --inodes -S -x /var |")
