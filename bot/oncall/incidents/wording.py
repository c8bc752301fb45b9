"""Alerts in words. What a sender wrote is always plain text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.display.blocks import Marked, both_ends, clip
from bot.display.texts import say
from bot.store.incidents import Incident, Member, Status

MAX_IN_FULL = 3  # alerts with their texts and labels
MAX_LINES = 15  # alerts with a line each; more are counted by name
MAX_NAMES = 15
PLACES_CHARS = 56
TEXT_CHARS = 1500  # which the alerts that are in full share

SEVERITIES = {"critical": "severity_critical", "warning": "severity_warning", "info": "severity_info"}
_ICONS: dict[Status, str] = {
    "firing": "🔴",
    "unseen": "⚠️",
    "once": "🔔",
    "resolved": "✅",
    "withdrawn": "⏹",
    "closed": "☑️",
    "lapsed": "⏹",
    "replaced": "⏹",
    "dropped": "⏹",
}
STATUSES: dict[Status, str] = {
    "firing": "alert_firing",
    "unseen": "alert_unseen",
    "once": "alert_once",
    "resolved": "alert_resolved",
    "withdrawn": "alert_withdrawn",
    "closed": "alert_closed",
    "lapsed": "alert_lapsed",
    "replaced": "alert_replaced",
    "dropped": "alert_dropped",
}


class Wording:
    def __init__(self, language: str, peers: Iterable[Member]) -> None:
        """Alerts are told apart from their `peers`."""
        self._language = language
        self._alike: dict[tuple[str, str], list[Member]] = defaultdict(list)
        self._telling_labels: dict[tuple[str, str], list[str]] = {}
        for member in peers:
            self._alike[member.alert.name, member.alert.host].append(member)

    def listing(self, members: Sequence[Member], room: int = TEXT_CHARS) -> str:
        """Every alert is named or counted, the gravest first."""
        members = gravest_first(members)
        graded = _differ_in_severity(members)
        if len(members) <= MAX_IN_FULL:
            return "\n\n".join(self.in_full(member, room // len(members), graded) for member in members)
        if len(members) <= MAX_LINES:
            first, *rest = members
            lines = [self._in_a_line(member, graded) for member in rest]
            return "\n".join([self.in_full(first, room // 4, graded), "", *lines])
        lines = self._groups(members, MAX_NAMES)
        if not members[0].ended:  # or nothing would say what the gravest is about
            lines.insert(1, both_ends(members[0].alert.text, room // 4))
        return "\n".join(filter(None, lines))

    def by_name(self, members: Sequence[Member], most: int = MAX_NAMES) -> str:
        return "\n".join(self._groups(members, most))

    def _groups(self, members: Sequence[Member], most: int) -> list[str]:
        groups: dict[tuple[Status, str, str], list[Member]] = defaultdict(list)
        for member in gravest_first(members):
            groups[member.status, member.alert.severity, member.alert.name].append(member)
        named = list(groups.values())[:most]
        graded = _differ_in_severity(members)
        lines = [self._group(group, graded) for group in named]
        if rest := len(members) - sum(map(len, named)):
            lines.append(say(self._language, "alerts_more", count=rest))
        return lines

    def in_full(self, member: Member, room: int, graded: bool = False) -> str:
        """If `graded`, with its severity."""
        alert = member.alert
        lines = [self._heading(member, graded)]
        if member.status == "unseen":
            lines.append(say(self._language, "alert_unseen"))
        lines.append(both_ends(member.first_text or alert.text, room))
        lines.append(self._other_labels(member))
        if member.times > 1 and member.status != "once":
            lines.append(say(self._language, "alert_flapping", times=member.times))
        return "\n".join(filter(None, lines))

    def endings(self, members: Sequence[Member]) -> str:
        """Of alerts that ended in the same way."""
        first = members[0]
        how = say(self._language, STATUSES[first.status])
        if len(members) > MAX_IN_FULL:
            count = say(self._language, "alerts_count", count=len(members))
            return f"{icon(first)} {how}: {count}\n{self.by_name(members)}"
        return "\n\n".join(self._ending(member, how) for member in members)

    def title(self, member: Member) -> str:
        return clip(" · ".join(filter(None, [member.alert.name, self._place(member)])), 160)

    def _heading(self, member: Member, graded: bool, room: int = 160) -> str:
        return f"{icon(member)} {clip(self.title(member), room)}{self._severity(member, graded)}"

    def _ending(self, member: Member, how: str) -> str:
        lasted = member.ended - member.since
        if member.status == "resolved" and lasted > 0:
            how = say(self._language, "alert_resolved_after", time=duration(lasted, self._language))
        heading = f"{icon(member)} {how}: {self.title(member)}"
        lines = [heading, both_ends(member.ending, 300), self._other_labels(member)]
        return "\n".join(filter(None, lines))

    def _in_a_line(self, member: Member, graded: bool) -> str:
        heading = self._heading(member, graded, 80)
        text = " ".join((member.first_text or member.alert.text).split())
        if not text or member.ended:
            return heading
        return f"{heading}: {clip(text, 80)}"

    def _group(self, members: Sequence[Member], graded: bool) -> str:
        first = members[0]
        if len(members) == 1:
            return self._heading(first, graded, 100)
        name = f"{icon(first)} {clip(first.alert.name, 50)} ×{len(members)}{self._severity(first, graded)}"
        places = list(filter(None, dict.fromkeys(self._place(member) for member in members[:20])))
        named = len(places)
        while named > 1 and len(", ".join(places[:named])) > PLACES_CHARS:
            named -= 1
        listed = clip(", ".join(places[:named]), PLACES_CHARS)
        if named < len(places):
            listed += ", …"
        return " · ".join(filter(None, [name, listed]))

    def _severity(self, member: Member, graded: bool) -> str:
        if not graded or member.ended:
            return ""
        return f" ({say(self._language, SEVERITIES[member.alert.severity])})"

    def _place(self, member: Member) -> str:
        """Its host, and the labels in which it differs from alerts of the same name there."""
        labels = member.alert.labels
        differing = [f"{name}={labels[name]}" for name in self._telling(member) if name in labels]
        return " ".join(filter(None, [member.alert.host, *differing]))

    def _other_labels(self, member: Member) -> str:
        telling = self._telling(member)
        others = [f"{name}={value}" for name, value in member.alert.labels.items() if name not in telling]
        return clip(" ".join(others), 150)

    def _telling(self, member: Member) -> list[str]:
        kind = member.alert.name, member.alert.host
        if kind not in self._telling_labels:
            alike = [each.alert.labels for each in self._alike[kind]]
            names = list(dict.fromkeys(name for labels in alike for name in labels))[:50]
            self._telling_labels[kind] = [name for name in names if len({labels.get(name) for labels in alike}) > 1]
        return self._telling_labels[kind]


def _differ_in_severity(members: Iterable[Member]) -> bool:
    return len({member.alert.severity for member in members if not member.ended}) > 1


def gravest_first(members: Iterable[Member]) -> list[Member]:
    """Those that are over come last."""
    return sorted(members, key=lambda member: (bool(member.ended), -member.alert.gravity))


def icon(member: Member) -> str:
    if member.status in ("firing", "once") and member.alert.severity == "info":
        return "ℹ️"
    return _ICONS[member.status]


def incident_title(incident: Incident, language: str) -> str:
    """Like "🔴 #12 DiskFull · web1 and 3 more"."""
    members = gravest_first(incident.members.values())
    title = Wording(language, members).title(members[0])
    if len(members) > 1:
        title = f"{title} {say(language, 'alerts_more', count=len(members) - 1)}"
    return f"{icon(members[0])} #{incident.number} {title}"


def clock(at: float, zone: ZoneInfo) -> Marked:
    return Marked(f"{datetime.fromtimestamp(at, zone):%m-%d %H:%M}", at=at)


def duration(seconds: float, language: str) -> str:
    """In its largest unit, and the next."""
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    amounts = list(zip((days, hours, minutes, seconds), say(language, "alert_units").split(), strict=True))
    while len(amounts) > 1 and not amounts[0][0]:
        amounts.pop(0)
    largest, *smaller = amounts
    shown = [largest, *(pair for pair in smaller[:1] if pair[0])]
    return " ".join(f"{amount} {unit}" for amount, unit in shown)
