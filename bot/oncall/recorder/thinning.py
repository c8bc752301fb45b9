"""Samples as periods, and periods merged into one with their peaks kept."""

from dataclasses import dataclass
from typing import Literal

from bot.store.samples import BusyProcess, Measure, Period, Sample

PERIOD_SECONDS = 1800
MAX_LEVELS = 40
MAX_TROUBLES = 8


@dataclass(frozen=True)
class Gauge:
    title: str
    unit: Literal["%", "B/s", ""]
    step: float  # a smaller departure from the usual is not worth a word
    user: Literal["cpu", "memory", "io", ""] = ""  # what to rank processes by, to say who used it


GAUGES = {
    "cpu": Gauge("CPU", "%", 20, "cpu"),
    "load": Gauge("load", "", 2, "cpu"),
    "iowait": Gauge("I/O wait", "%", 10, "io"),
    "steal": Gauge("CPU stolen by the hypervisor", "%", 10),
    "memory": Gauge("memory", "%", 10, "memory"),
    "swap": Gauge("swap", "%", 10, "memory"),
    "cpu_pressure": Gauge("CPU pressure", "%", 25, "cpu"),
    "memory_pressure": Gauge("memory pressure", "%", 5, "memory"),
    "io_pressure": Gauge("I/O pressure", "%", 15, "io"),
    "disk_busy": Gauge("disk busy", "%", 30, "io"),
    "disk_read": Gauge("disk reads", "B/s", 10e6, "io"),
    "disk_write": Gauge("disk writes", "B/s", 10e6, "io"),
    "net_in": Gauge("network in", "B/s", 1e6),
    "net_out": Gauge("network out", "B/s", 1e6),
    "conntrack": Gauge("connection tracking", "%", 20),
}


def gauge_of(level: str) -> Gauge:
    return GAUGES.get(level) or Gauge(level, "%", 3)  # the space or the inodes of a filesystem


def named(process: BusyProcess) -> str:
    if process.unit and not process.unit.startswith("session-"):
        return f"{process.name} ({process.unit})"
    if process.user:
        return f"{process.name} (user {process.user})"
    return process.name


def period_of(sample: Sample) -> Period:
    users = {by: named(top[0]) for by in ("cpu", "memory", "io") if (top := sample.top(by))}
    values = {level: getattr(sample, level) for level in GAUGES}
    for filesystem in sample.filesystems:
        values[f"space {filesystem.mount}"] = filesystem.percent
        values[f"inodes {filesystem.mount}"] = filesystem.inodes_percent
    levels = {}
    for level, value in values.items():
        if value is not None:
            who = users.get(gauge_of(level).user, "")
            levels[level] = Measure(mean=round(value, 2), peak=round(value, 2), at=sample.at, who=who)
    return Period(start=sample.at, end=sample.at, levels=levels, troubles=_troubles(sample))


def _troubles(sample: Sample) -> list[str]:
    """Worded without figures that move, so that one trouble is the same at each sample."""
    troubles = [f"{filesystem.mount} did not answer" for filesystem in sample.filesystems if filesystem.hung]
    troubles += [f"{unit.kind} {unit.name} {unit.state}" for unit in sample.units]
    for process in sample.processes:
        if process.state == "stopped":
            troubles.append(f"{named(process)} was stopped by a signal")
        if process.state == "stuck":
            troubles.append(f"{named(process)} was stuck in an uninterruptible wait")
        if process.descriptor_limit:
            troubles.append(f"{named(process)} was near its limit of {process.descriptor_limit} descriptors")
    return list(dict.fromkeys(troubles))


def is_in(period: Period, at: float) -> bool:
    return period.start // PERIOD_SECONDS == at // PERIOD_SECONDS


def merged(earlier: Period, later: Period) -> Period:
    samples = earlier.samples + later.samples
    levels = dict(earlier.levels)
    for level, new in later.levels.items():
        old = levels.get(level)
        if old:
            mean = (old.mean * earlier.samples + new.mean * later.samples) / samples
            higher = new if new.peak > old.peak else old
            levels[level] = higher.model_copy(update={"mean": round(mean, 2)})
        elif len(levels) < MAX_LEVELS:
            levels[level] = new
    troubles = list(dict.fromkeys(earlier.troubles + later.troubles))[:MAX_TROUBLES]
    return Period(start=earlier.start, end=later.end, samples=samples, levels=levels, troubles=troubles)
