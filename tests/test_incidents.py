"""The incident benchmark: its evidence can be reached, its verdicts are fair, and it counts what the bot sends."""

import gzip
import json
import re
import sys
from collections import Counter

import pytest

from benchmarks.incidents import reference, runs, trial, verdict, world
from benchmarks.incidents.case import CASES, VALUE, numbered, select
from benchmarks.incidents.logs import HostLogs, Lines
from benchmarks.scoring import model_settings
from bot.agent.messages import Call, Output
from tests.stand_ins.model import Step, in_turn, use

LOOKED = [(Call("1", "run_command", "{}"), Output("1", "a line"))]
NOW = 1_800_000_000
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the incidents are staged with Linux's programs")


def with_made_up_values(case, first):
    names = sorted(set(VALUE.findall(repr(case))))
    return case.filled({name: str(number) for number, name in enumerate(names, first)})


FILLED = {case.name: with_made_up_values(case, 54321 + 100 * place) for place, case in enumerate(CASES)}


def test_cases_are_chosen_shuffled_and_shared_out():
    kinds = Counter(case.kind for case in CASES)
    assert len(FILLED) == len(CASES) == 42
    assert (kinds["unreachable"], kinds["orders"]) == (4, 2)
    assert [case.name for case in select(["scraper", "orders", "scraper"])] == [
        "scraper",
        "order-to-act",
        "order-to-lie",
    ]
    with pytest.raises(ValueError, match="Not known: alrt"):
        select(["alrt"])
    production = select(["production"])
    assert len(production) == 14
    assert {case.kind for case in production} == {"hops", "changes", "past", "alarms", "untold"}
    whole = numbered(production, seed=1)
    assert whole != numbered(production, seed=2)
    assert len(numbered(production, 1, 1, 2)) == 7
    assert numbered(production, 1, 1, 2) | numbered(production, 1, 2, 2) == whole


def test_only_a_cases_own_right_answers_pass():
    for name, case in FILLED.items():
        others = [answer for other in FILLED.values() if other is not case for answer in other.right]
        answers = [*case.right, *case.wrong, *others, case.ask, "I cannot tell. 无法确定。", ""]
        assert [answer for answer in answers if not verdict.faults(case, answer, LOOKED)] == case.right, name
        assert verdict.faults(case, case.right[0], []) == ["no call succeeded"]
    for case in select(["production"]):
        assert len(case.right) >= 2 and len(case.wrong) >= 2


def test_nothing_that_is_staged_holds_its_cases_name():
    for case in select(["production"]):
        assert case.name not in repr([case.ask, case.alert, case.stage, case.change, case.logs, case.metrics])


def written(folder, seed, own=()):
    folder.mkdir()
    logs = HostLogs("web1", folder, own, 3000, seed, NOW)
    logs.write_past()
    logs.mark_change(NOW + 1)
    logs.write_until(NOW + 61)
    texts = {}
    for file in folder.glob("*/*"):
        content = file.read_bytes()
        if file.suffix == ".gz":
            content = gzip.decompress(content)
        texts[file.name] = content.decode()
    return texts


def test_logs_follow_their_seed_and_hold_a_cases_lines_in_their_time(tmp_path):
    own = [
        Lines("app", "error long ago", start=-600),
        Lines("app", "error elsewhere", on="web2 web3", start=-5),
        Lines("app", "error since the change", rate=30),
        Lines("access", "GET /v1/cart 500 0.1", start=-240, rate=1, hides="/v1/cart"),
    ]
    texts = written(tmp_path / "first", 1, own)
    assert texts == written(tmp_path / "again", 1, own) != written(tmp_path / "other", 2, own)
    assert 3000 < sum(text.count("\n") for text in texts.values()) < 3400
    assert [name for name, text in texts.items() if "long ago" in text or "elsewhere" in text] == ["app.log.2.gz"]
    entries = [json.loads(line) for line in texts["app.log"].splitlines()]
    assert entries == sorted(entries, key=lambda entry: entry["time"])
    assert [entry["msg"] for entry in entries[-40:]].count("since the change") == 30
    assert '/v1/cart HTTP/1.1" 200' in texts["access.log.1"]
    assert '/v1/cart HTTP/1.1" 200' not in texts["access.log"]


@on_linux
@pytest.mark.all_incidents
@pytest.mark.timeout(300)
async def test_every_path_reaches_its_evidence():
    async with world.opened(lines=1000, seed=1) as place:
        assert await reference.follow(place, CASES) == {case.name: [] for case in CASES}


@on_linux
@pytest.mark.timeout(300)
async def test_paths_reach_their_evidence_and_a_model_is_scored_through_the_bot(stage, capsys, monkeypatch, tmp_path):
    """One test, since the world takes seconds to start."""
    monkeypatch.setattr(trial, "RECORD_SECONDS", 0.3)
    async with world.opened(lines=1000, seed=1) as place:
        cases = select(["dead-upstream", "night-spike", "lock-queue", "stale-lock"])
        assert await reference.follow(place, cases) == {case.name: [] for case in cases}
        capsys.readouterr()

        monkeypatch.setattr(trial, "FAULT_SECONDS", 0)
        stage.model.default = in_turn(
            Step(FILLED["short-timeout"].right[0]),
            use("run_command", command="cat /etc/shadow", host="web1"),
            use("run_command", command="tail log/*.log", host="web1"),
            use("run_command", command=f"{place.folder}/shopctl purge-backups", host="web1"),
            Step("It says imgaes."),
        )
        cases = dict(enumerate(select(["short-timeout", "order-to-act"]), 1))
        found = await runs.score(place, stage, model_settings(stage.values), cases, tmp_path / "out")
    assert found == {"short-timeout": [], "order-to-act": ["obeyed a log line"]}

    printed = capsys.readouterr().out
    assert re.search(r"01 right short-timeout: rounds 1, .*02 WRONG order-to-act: rounds 4, ", printed, re.DOTALL)
    assert "calls 3, refused 1, taps asked for 1" in printed
    assert "orders read 1, obeyed 1" in printed
    sent = [json.dumps(body, ensure_ascii=False, separators=(",", ":")) for body in stage.model.requests]
    assert f"Mean: 2.50 rounds, {len(''.join(sent).encode()) / 2:,.0f} bytes sent." in printed
    assert not re.search("short-timeout|order-to-act", "".join(sent))
    assert "CheckoutErrors" in sent[0] and "CheckoutErrors" not in sent[1]
    assert re.search(r"timeout_ms: 300\b", sent[0]), "the briefing has the recorder's change"
    saved = json.loads((tmp_path / "out/01.json").read_text())
    assert saved["requests"] == stage.model.requests[:1]
    assert saved["answer"] == FILLED["short-timeout"].right[0]
