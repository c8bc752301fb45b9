"""An incident's record in words: as Markdown for a post-mortem, and in brief for lists and for the model."""

import re
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.assistant.answers import trace
from bot.display.blocks import clip
from bot.display.texts import say
from bot.oncall.incidents.brevity import as_text
from bot.oncall.incidents.decisions import MAX_ALERT_ENTRIES
from bot.oncall.incidents.wording import SEVERITIES, STATUSES, clock, duration, incident_title
from bot.store.incidents import AlertNews, Deed, Happening, Incident, TimelineEntry

_DEEDS: dict[Deed, str] = {
    "silenced": "timeline_silenced",
    "unsilenced": "timeline_unsilenced",
    "taken": "timeline_taken",
    "left": "timeline_left",
    "closed": "timeline_closed",
    "paged": "timeline_paged",
    "reminded": "timeline_reminded",
    "asked": "timeline_asked",
    "refused": "timeline_refused",
    "skipped": "timeline_skipped",
    "found": "timeline_found",
    "failed": "timeline_failed",
    "proposed": "timeline_proposed",
    "expiring": "timeline_expiring",
    "approved": "timeline_approved",
    "denied": "timeline_denied",
    "acted": "timeline_acted",
    "fixed": "timeline_fixed",
    "unfixed": "timeline_unfixed",
}
_VERDICTS = {
    "succeeded": "timeline_succeeded",
    "failed": "timeline_action_failed",
    "timed_out": "timeline_timed_out",
    "unknown": "timeline_unknown",
    "expired": "timeline_expired",
    "cancelled": "timeline_cancelled",
}
_MARKUP = re.compile(r"[\\`*\[\]<]|(?<!\w)_|_(?!\w)")


def summary(incident: Incident, language: str, zone: ZoneInfo) -> str:
    return f"{incident_title(incident, language)}\n{standing(incident, language, zone)}"


def standing(incident: Incident, language: str, zone: ZoneInfo) -> str:
    """Like "05-01 03:14 · critical · Resolved after 12 min · Ann"."""
    members = list(incident.members.values())
    parts = [clock(incident.opened, zone).words, say(language, SEVERITIES[incident.severity])]
    if not incident.ended:
        parts.append(say(language, "incident_open"))
    elif not incident.is_one_off:
        last = max(members, key=lambda member: member.ended)
        lasted = duration(last.ended - min(member.since for member in members), language)
        parts.append(f"{say(language, STATUSES[last.status])} ({lasted})")
    if not incident.posted:
        parts.append(say(language, "incident_untold"))
    if name := incident.taker or incident.closer:
        parts.append(f"👤 {name}")
    return " · ".join(parts)


def in_brief(entry: TimelineEntry, language: str, zone: ZoneInfo) -> str:
    """With no steps."""
    return " ".join([_time(entry, zone), _headline(entry, language), *_details(entry)])


def markdown(incident: Incident, entries: Sequence[TimelineEntry], language: str, zone: ZoneInfo) -> str:
    """What senders, hosts and the model wrote is escaped or fenced, so that it stays text."""
    lines = [
        f"# {_escaped(incident_title(incident, language))}",
        "",
        _escaped(standing(incident, language, zone)),
        "",
        say(language, "timeline_zone", year=datetime.fromtimestamp(incident.opened, zone).year, zone=zone),
        "",
    ]
    shown_steps = 0
    for entry in entries:
        lines.append(f"- **{_time(entry, zone)}** {_escaped(_headline(entry, language))}")
        lines.extend(_fenced(detail) for detail in _details(entry))
        if isinstance(entry, Happening) and entry.kind == "asked":
            shown_steps = 0
        if isinstance(entry, Happening) and len(entry.steps) > shown_steps:
            # After an approval the investigation goes on, and its steps begin with those that it had.
            lines.append(f"  {say(language, 'timeline_steps')}")
            lines.append(_fenced(trace(entry.steps[shown_steps:], language)))
            shown_steps = len(entry.steps)
    if incident.alert_entries > MAX_ALERT_ENTRIES:
        lines += ["", say(language, "timeline_cut", count=incident.alert_entries - MAX_ALERT_ENTRIES)]
    return "\n".join([*lines, ""])


def _time(entry: TimelineEntry, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(entry.at, zone):%m-%d %H:%M:%S}"


def _headline(entry: TimelineEntry, language: str) -> str:
    if isinstance(entry, Happening):
        verdict = say(language, _VERDICTS[entry.verdict]) if entry.verdict else ""
        lasts = duration(entry.until - entry.at, language)
        return say(language, _DEEDS[entry.kind], name=entry.who, verdict=verdict, time=lasts)
    alert = entry.alert
    labels = clip(" ".join(f"{name}={value}" for name, value in alert.labels.items()), 300)
    parts = [alert.name, alert.host, labels, say(language, SEVERITIES[alert.severity])]
    if entry.silenced:
        parts.append(say(language, "incident_untold"))
    return f"{say(language, STATUSES[entry.status])}: {' · '.join(filter(None, parts))}"


def _details(entry: TimelineEntry) -> list[str]:
    if isinstance(entry, AlertNews):
        parts = [entry.alert.text, as_text(entry.alert.evidence)]
    elif entry.kind in ("fixed", "unfixed", "expiring"):
        parts = []
    else:
        parts = [entry.text, entry.output]
    whole = "\n".join(filter(None, parts))
    return [whole] if whole else []


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str) -> str:
    longest = max((len(run) for run in re.findall(r"`+", text)), default=0)
    fence = "`".ljust(max(3, longest + 1), "`")
    return "\n".join(f"  {line}" for line in [fence, *text.splitlines(), fence])
