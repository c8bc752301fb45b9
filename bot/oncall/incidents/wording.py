"""Alerts in words. What a sender wrote is always plain text."""

from collections.abc import Sequence

from bot.display.blocks import both_ends, clip
from bot.display.texts import say
from bot.store.alerts import Record

MAX_IN_FULL, MAX_NAMES = 10, 30


def listing(records: Sequence[Record], language: str, now: float) -> str:
    """A few alerts one by one, or many by name and number."""
    if len(records) <= MAX_IN_FULL:
        return "\n\n".join(in_full(record, language, now, 2100 // len(records)) for record in records)
    return f"{say(language, 'alerts_count', count=len(records))}\n{by_name(records, language)}"


def by_name(records: Sequence[Record], language: str) -> str:
    groups: dict[tuple[bool, str], list[str]] = {}
    for record in records:
        groups.setdefault((record.alert.firing, record.alert.name), []).append(record.alert.instance)
    lines = [
        f"{'🔴' if firing else '✅'} {clip(name, 50)} ×{len(places)}  {clip(' '.join(places), 40)}".strip()
        for (firing, name), places in groups.items()
    ]
    if rest := sum(map(len, list(groups.values())[MAX_NAMES:])):
        lines[MAX_NAMES:] = [say(language, "alerts_more", count=rest)]
    return "\n".join(lines)


def in_full(record: Record, language: str, now: float, room: int = 2100) -> str:
    alert = record.alert
    title = clip(" · ".join(filter(None, [alert.name, alert.instance, alert.labels.get("severity")])), room)
    lasted = (now if alert.firing else alert.ended or record.changed) - (alert.started or record.since)
    if not alert.firing:
        known = alert.started or record.since < record.changed
        over = say(language, "alert_resolved_after" if known else "alert_resolved", time=duration(lasted, language))
        return f"✅ {over}: {title}"
    labels = " ".join(f"{name}={value}" for name, value in alert.labels.items() if name != "severity")
    notes = [say(language, "alert_lasting", time=duration(lasted, language))] * (lasted >= 60)
    notes += [say(language, "alert_flapping", times=record.times)] * (record.times > 1)
    lines = f"🔴 {title}", both_ends(alert.text, room), clip(labels, room // 4), " ".join(notes)
    return "\n".join(filter(None, lines))


def duration(seconds: float, language: str) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    amounts = zip((*divmod(hours, 24), minutes, seconds), say(language, "alert_units").split(), strict=True)
    parts = [(amount, f"{amount} {unit}") for amount, unit in amounts]
    first = next((n for n, (amount, _) in enumerate(parts) if amount), 3)
    return " ".join(words for amount, words in parts[first : first + 2] if amount or first == 3)
