"""In words: what the standard checks look at, and what they cannot see."""

from collections import defaultdict

from bot.display.texts import say
from bot.hosts.several import some
from bot.oncall.monitor.places import Places
from bot.store import monitoring
from bot.store.connection import Store
from bot.store.recordings import Recordings

MAX_KINDS = 6
MAX_NAMES = 4


def covered(places: Places, language: str) -> list[str]:
    counts = {
        "hosts": len(places.of_kind("host")),
        "targets": len(places.of_kind("target")),
        "databases": len(places.of_kind("database")),
    }
    lines = [say(language, "monitor_covers", **counts)]
    if not places.is_recording:
        lines.append(say(language, "monitor_no_samples"))
    return lines


async def blind_spots(store: Store, places: Places, language: str) -> list[str]:
    """Places that lack the same things share a line."""
    memories = await monitoring.memories(store)
    states = await Recordings(store).states([place.name for place in places.of_kind("host")])
    alike = defaultdict(list)
    for place in places.every():
        checks = memories[place.key].checks if place.key in memories else {}
        blind = [name for name, memory in checks.items() if memory.blind_rounds]
        sample = states[place.name].sample if place.kind == "host" else None
        if sample and {"descriptors", "other_processes"} & set(sample.unseen):
            blind.append(say(language, "monitor_others_descriptors"))
        if blind:
            alike[", ".join(blind)].append(place.name)
    lines = [f"{some(names, MAX_NAMES)}: {blind}" for blind, names in alike.items()]
    if len(lines) > MAX_KINDS:
        lines[MAX_KINDS:] = [say(language, "alerts_more", count=len(lines) - MAX_KINDS)]
    return [say(language, "monitor_blind"), *lines] if lines else []
