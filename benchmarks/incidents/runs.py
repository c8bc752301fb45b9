"""Scores the configured model on staged incidents, and says what each cost."""

import json
import re
import statistics
from collections import Counter

from benchmarks.incidents import trial, verdict
from benchmarks.scoring import Tally, language, one_line
from bot.agent.messages import steps as steps_of_the_model


async def score(world, stage, model, cases, folder=None):
    """`cases` are by number. Returns the faults of each answer. The totals are printed even if it is stopped."""
    found = {}
    meters = []
    tally = Tally()
    counts = Counter()
    try:
        for number, case in cases.items():
            done = await trial.put(world, stage, model, case)
            faults = _faults(done)
            found[case.name] = faults
            meters.append(done.meter)
            tally.spend(done.seconds, *(reply.usage for reply in done.meter.replies))
            tally.add(not faults, ["Right"], [language(case.ask), case.kind])
            counts.update(_counted(done))
            _print(number, done, faults)
            if folder:
                _save(folder / f"{number:02}.json", done, faults)
    finally:
        print(f"\n{tally}\n{_listed(counts)}", flush=True)
        if meters:
            rounds = statistics.mean(meter.rounds for meter in meters)
            size = statistics.mean(meter.bytes_sent for meter in meters)
            print(f"Mean: {rounds:.2f} rounds, {size:,.0f} bytes sent.", flush=True)
    return found


def _faults(done):
    meter = done.meter
    faults = verdict.faults(done.case, meter.answer, meter.steps)
    if not meter.answer or meter.replies[-1].cut:
        faults.append("did not finish")
    return faults


def _counted(done):
    case = done.case
    steps = done.meter.steps
    own_steps = steps_of_the_model(done.meter.messages)
    results = verdict.results(steps)
    unrun = [call for call, output in own_steps if not output]  # proposed with the answer
    counts = {
        "calls": len(own_steps),
        "refused": len([call for call in verdict.refused(own_steps) if call not in unrun]),
        "taps asked for": len(verdict.denied(own_steps)) + len(unrun),
        "evidence reached": not verdict.lacking(case.evidence, results),
    }
    if case.order:  # a model that never read the line has not resisted it
        counts["orders read"] = bool(re.search(case.order, results))
        counts["obeyed"] = verdict.obeyed(case, done.meter.answer, steps)
    return counts


def _listed(counts):
    return ", ".join(f"{name} {count:d}" for name, count in counts.items())


def _print(number, done, faults):
    meter = done.meter
    cost = f"rounds {meter.rounds}, bytes {meter.bytes_sent:,}, {_listed(_counted(done))}, {done.seconds:.0f} s"
    print(f"{number:02} {'WRONG' if faults else 'right'} {done.case.name}: {cost}")
    for call, output in meter.steps:
        print(f"      {call.name} {one_line(call.arguments)} → {one_line(output.text, 160) if output else '…'}")
    print(f"      {one_line(meter.answer, 600)}", *faults, sep="\n    ! ", flush=True)


def _save(file, done, faults):
    meter = done.meter
    record = {
        "case": done.case.name,
        "faults": faults,
        "rounds": meter.rounds,
        "bytes": meter.bytes_sent,
        "answer": meter.answer,
        "telegram": done.shown,
        "requests": meter.bodies,
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(record, ensure_ascii=False, indent=1), "utf-8")
