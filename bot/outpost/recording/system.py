"""The machine's own figures, from the kernel's counters."""

import os
import re
import time
from dataclasses import dataclass

from bot.outpost.recording.access import Json, read_text

SECTOR_BYTES = 512
# These pass on what a real disk or card also counts.
_VIRTUAL_DISK = re.compile(r"loop|ram|zram|dm-|md\d|sr\d")
_VIRTUAL_CARD = re.compile(r"lo$|veth|docker|br-|virbr|cni|flannel|cali|podman|bond|tun|tap|wg|.*\.\d+$")


@dataclass(frozen=True)
class KernelCounters:
    at: float
    ticks: dict[str, int]  # of all cores, by what they did
    totals: dict[str, float]  # by the field of a sample that is its rate
    busy_ms: dict[str, int]  # by disk


def counters() -> KernelCounters:
    totals: dict[str, float] = {}
    for resource in ("cpu", "memory", "io"):
        stalled = re.match(r"some .* total=(\d+)", read_text(f"/proc/pressure/{resource}"))
        if stalled:
            totals[f"{resource}_pressure"] = int(stalled[1]) / 10_000  # microseconds, as percent of a second
    disks = _disks()
    if disks:
        totals["disk_read"] = sum(fields[2] for fields in disks.values()) * SECTOR_BYTES
        totals["disk_write"] = sum(fields[6] for fields in disks.values()) * SECTOR_BYTES
    cards = _cards()
    if cards:
        totals["net_in"] = sum(fields[0] for fields in cards)
        totals["net_out"] = sum(fields[8] for fields in cards)
    kinds = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
    first_line = read_text("/proc/stat").partition("\n")[0]
    ticks = dict(zip(kinds, map(int, first_line.split()[1:]), strict=False))
    return KernelCounters(time.monotonic(), ticks, totals, {name: fields[9] for name, fields in disks.items()})


def rates(before: KernelCounters, now: KernelCounters) -> Json:
    """A counter that went back, as when a disk is taken out, gives no rate."""
    seconds = now.at - before.at
    found: Json = {}
    for name, total in now.totals.items():
        if name in before.totals and total >= before.totals[name]:
            rate = (total - before.totals[name]) / seconds
            found[name] = round(min(rate, 100), 1) if name.endswith("_pressure") else round(rate)
    busy = [ms - before.busy_ms[name] for name, ms in now.busy_ms.items() if name in before.busy_ms]
    if busy and max(busy) >= 0:
        found["disk_busy"] = round(min(max(busy) / seconds / 10, 100), 1)
    spent = {kind: max(0, ticks - before.ticks.get(kind, 0)) for kind, ticks in now.ticks.items()}
    whole = sum(spent.values())
    if whole:
        found["cpu"] = _percent(whole - spent["idle"] - spent["iowait"] - spent["steal"], whole)
        found["iowait"] = _percent(spent["iowait"], whole)
        found["steal"] = _percent(spent["steal"], whole)
    return found


def gauges() -> Json:
    found: Json = {
        "cores": os.cpu_count(),
        "load": round(os.getloadavg()[0], 2),
        "boot_id": read_text("/proc/sys/kernel/random/boot_id").strip()[:8],
    }
    uptime = read_text("/proc/uptime").split()
    if uptime:
        found["uptime"] = round(float(uptime[0]))
    kilobytes = {name: int(size) for name, size in re.findall(r"(?m)^([MS]\w+): +(\d+)", read_text("/proc/meminfo"))}
    if kilobytes.get("MemTotal") and "MemAvailable" in kilobytes:
        found["memory_total"] = kilobytes["MemTotal"] * 1024
        found["memory"] = _percent(kilobytes["MemTotal"] - kilobytes["MemAvailable"], kilobytes["MemTotal"])
    if kilobytes.get("SwapTotal"):
        found["swap"] = _percent(kilobytes["SwapTotal"] - kilobytes["SwapFree"], kilobytes["SwapTotal"])
    kills = re.search(r"\noom_kill (\d+)", read_text("/proc/vmstat"))
    if kills:
        found["oom_kills"] = int(kills[1])
    tracked = read_text("/proc/sys/net/netfilter/nf_conntrack_count")
    room = int(read_text("/proc/sys/net/netfilter/nf_conntrack_max") or 0)
    if tracked and room:
        found["conntrack"] = _percent(int(tracked), room)
    return found


def _disks() -> dict[str, list[int]]:
    """Whole disks, since a partition's work is also its disk's."""
    disks = {}
    for row in read_text("/proc/diskstats").splitlines():
        _, _, name, *fields = row.split()
        if not _VIRTUAL_DISK.match(name) and os.path.exists(f"/sys/block/{name.replace('/', '!')}"):
            disks[name] = list(map(int, fields))
    return disks


def _cards() -> list[list[int]]:
    cards = []
    for row in read_text("/proc/net/dev").splitlines()[2:]:
        name, _, fields = row.rpartition(":")
        if not _VIRTUAL_CARD.match(name.strip()):
            cards.append(list(map(int, fields.split())))
    return cards


def _percent(part: int, whole: int) -> float:
    return round(100 * max(part, 0) / whole, 1)
