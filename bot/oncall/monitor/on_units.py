"""The standard checks of a host's systemd units and containers. No I/O."""

import itertools
import shlex
from typing import Literal

from bot.oncall.monitor.observations import Blind, EvidenceCommand, Observation, Phrase, Seen
from bot.oncall.monitor.on_hosts import SampleView
from bot.store.samples import Sample, TroubledUnit, Unseen

GAVE_UP_RESTARTS = 3
LOOP_RESTARTS = 3  # after so many, a loop's pace is known
CALM_PACES = 3  # it has ended after a pause of so many times that pace
LEAST_CALM_SECONDS = 30
LOG_LINES = 8

UnitKind = Literal["unit", "container"]
_UNSEEN: dict[UnitKind, Unseen] = {"unit": "units", "container": "containers"}


def looping_units(view: SampleView) -> Seen:
    return _looping(view, "unit")


def looping_containers(view: SampleView) -> Seen:
    return _looping(view, "container")


def failed_units(view: SampleView) -> Seen:
    return _failed(view, "unit")


def failed_containers(view: SampleView) -> Seen:
    return _failed(view, "container")


def _looping(view: SampleView, kind: UnitKind) -> Seen:
    if _UNSEEN[kind] in view.sample.unseen:
        return Blind()
    found = []
    for unit in view.sample.units:
        if unit.kind != kind:
            continue
        if unit.state == "restarting":
            restarts = _recent_restarts(view, unit)
            text = Phrase("saw_restarts", count=unit.restarts)
        elif unit.restarts >= GAVE_UP_RESTARTS:  # a quick loop is over between two samples
            restarts = unit.restarts
            text = Phrase("saw_gave_up", count=unit.restarts)
        else:
            continue
        found.append(_of_unit(unit, [text], restarts))
    return found


def _recent_restarts(view: SampleView, unit: TroubledUnit) -> int:
    """Since it last ran steadily. A manager's count may go back years, so only what it rose by is taken."""
    samples = [sample for sample in view.earlier if _UNSEEN[unit.kind] not in sample.unseen]
    restarts = 0
    paces: list[float] = []  # seconds for a restart, at each rise
    rose_at = 0.0
    for earlier, later in itertools.pairwise([*samples, view.sample]):
        before = _restart_count(earlier, unit)
        after = _restart_count(later, unit)
        if not restarts:
            paces = []
            rose_at = earlier.at
        if after is None:
            restarts = 0
            continue
        if before is None:
            rise = min(after, 1)
        elif after < before:  # a person's restart may reset the count
            restarts = 0
            rise = after
        else:
            rise = after - before
        if rise:
            restarts += rise
            is_counted = before is not None  # or else there may have been more than one
            paces.append((later.at - rose_at) / rise if is_counted else 0)
            rose_at = later.at
        elif restarts >= LOOP_RESTARTS and later.at - rose_at > _calm_seconds(paces):
            restarts = 0
    return restarts


def _calm_seconds(paces: list[float]) -> float:
    """The last pace looks slower than it was if the loop ended between two samples."""
    return max(CALM_PACES * max(paces[:-1] or paces), LEAST_CALM_SECONDS)


def _restart_count(sample: Sample, unit: TroubledUnit) -> int | None:
    return next((each.restarts for each in sample.units if (each.kind, each.name) == (unit.kind, unit.name)), None)


def _failed(view: SampleView, kind: UnitKind) -> Seen:
    if _UNSEEN[kind] in view.sample.unseen:
        return Blind()
    failed = [unit for unit in view.sample.units if unit.kind == kind and unit.state == "failed"]
    return [_of_unit(unit, [], 1) for unit in failed]


def _of_unit(unit: TroubledUnit, text: list[Phrase], value: int) -> Observation:
    if unit.result:
        text = [*text, Phrase("saw_result", result=unit.result)]
    name = shlex.quote(unit.name)
    if unit.kind == "unit":
        journal = EvidenceCommand(f"journalctl -u {name} -n {LOG_LINES} -o cat", Phrase("saw_no_log"))
        return Observation(text, value, unit.name, lookup=journal)
    log = EvidenceCommand(f"{unit.engine or 'docker'} logs --tail {LOG_LINES} {name}", Phrase("saw_no_log"))
    return Observation(text, value, unit.name, lookup=log, labels={"container": unit.name})  # for the briefing
