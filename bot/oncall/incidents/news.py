"""Tells news from repeats. No I/O."""

from bot.store.alerts import Alert, Delivery, Record

REPEAT_SECONDS = 600  # for an alert with no start time, the same words so soon are a repeat
FLAP_SECONDS = 3600


def hear(records: dict[str, Record], deliveries: list[Delivery]) -> list[Record]:
    """Brings the records up to date, and returns the news. An alert that fired with two texts is in it twice."""
    changed = {}
    for delivery in deliveries:
        for alert in delivery.alerts:
            if record := _after(records.get(alert.key), alert, delivery.at):
                records[alert.key] = changed[alert.key, alert.text if alert.firing else None] = record
            else:
                records[alert.key].heard = delivery.at
    return list(changed.values())


def _after(known: Record | None, alert: Alert, now: float) -> Record | None:
    if not known:
        return Record(alert=alert, since=alert.started or now, changed=now, heard=now)
    if _repeats(known, alert, now):
        return None
    record = known.model_copy(update={"alert": alert, "changed": now, "heard": now})
    if not known.alert.firing:
        record.since, record.notice = alert.started or now, ""
    if alert.firing and now - known.changed < FLAP_SECONDS:
        record.times += 1
    elif alert.firing:
        record.times, record.investigated = 1, False
    return record


def _repeats(known: Record, alert: Alert, now: float) -> bool:
    old = known.alert
    later = bool(alert.started and old.started and alert.started > old.started)
    if alert.firing and old.firing:
        return not later if alert.started else alert.text == old.text and now - known.changed < REPEAT_SECONDS
    if old.firing:  # the end of an earlier time, delivered late
        return bool(alert.ended and old.started and alert.ended < old.started)
    return not (alert.firing or later)
