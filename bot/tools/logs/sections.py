"""The digests of several hosts as one text, with each pattern once and the most telling first."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bot.hosts.several import some
from bot.outpost.digest.records import HostDigest, LogPattern, PatternVerdict
from bot.tools.logs import traffic
from bot.tools.logs.style import LINE_CHARS, DigestStyle, amount

NAMED_HOSTS = 6
ROUTINE_CHARS = 170  # of such a line


class _Section(NamedTuple):
    heading: str
    share: float  # of the room, before the others have had theirs
    most: float = 1  # share of the room; what tells little need not fill it


_SECTIONS: dict[str, _Section] = {
    "new": _Section("NEW in the span, oldest first", 0.3),
    "surged": _Section("SURGED", 0.12),
    "departing": _Section("REQUESTS that depart from the time before (status×count)", 0.2),
    "slower": _Section("SLOWER, by samples of the line's duration", 0.06),
    "stopped": _Section("STOPPED", 0.06),
    "rare": _Section("RARE", 0.1, most=0.5),
    "untimed": _Section("WITH NO TIME, so perhaps from outside the span", 0.04, most=0.3),
    "steady": _Section("REQUESTS with nothing unusual (status×count)", 0.04, most=0.25),
    "routine": _Section("ROUTINE, whatever its level", 0.08, most=0.3),
}
_ORDER = list(_SECTIONS)


class Sighting(NamedTuple):
    host: str
    pattern: LogPattern
    rank: int  # among its host's patterns of the same verdict


class _Paragraph(NamedTuple):
    text: str
    at: float = 0  # a section is shown in this order


@dataclass(frozen=True)
class Sections:
    digests: Mapping[str, HostDigest]  # by host
    names: Mapping[str, str]  # of the logs, in short
    style: DigestStyle

    def text(self, room: int) -> str:
        """Each section first gets its share of the room. What is left goes to the most telling."""
        waiting = self._patterns() | self._requests()
        shown: dict[str, list[_Paragraph]] = defaultdict(list)
        left = room
        for name, section in _SECTIONS.items():
            left -= _move(waiting[name], shown[name], section.share * room)
        for name, section in _SECTIONS.items():
            left -= _move(waiting[name], shown[name], min(left, (section.most - section.share) * room))
        lines = []
        for name, section in _SECTIONS.items():
            more = len(waiting[name]) + self._unsent(name)
            if shown[name] or more:
                lines.append(f"{section.heading}:")
            lines += [paragraph.text for paragraph in sorted(shown[name], key=lambda paragraph: paragraph.at)]
            if more:
                lines.append(f"(+{more} more; narrow it with source, match or start)")
        return "\n".join(lines)

    def _unsent(self, name: str) -> int:
        """Hosts tend to have the same patterns, so this is the most that any one of them left out."""
        counts = [
            count for each in self.digests.values() for verdict, count in each.left_out.items() if verdict == name
        ]
        return max(counts, default=0)

    def _patterns(self) -> dict[str, list[_Paragraph]]:
        by_key = defaultdict(list)
        for host, digest in self.digests.items():
            ranks: Counter[str] = Counter()
            for pattern in digest.patterns:
                by_key[pattern.key].append(Sighting(host, pattern, ranks[pattern.verdict]))
                ranks[pattern.verdict] += 1
        paragraphs: dict[str, list[_Paragraph]] = {name: [] for name in _SECTIONS}
        # A host lists its patterns from the most telling, so the best of all hosts come before their second best.
        groups = [sorted(group, key=_telling) for group in by_key.values()]
        for group in sorted(groups, key=lambda group: group[0].rank):
            lead = group[0].pattern
            at = min(each.pattern.first for each in group if each.pattern.verdict == lead.verdict)
            is_by_time = lead.verdict in ("new", "rare")
            paragraphs[lead.verdict].append(_Paragraph(self._pattern(group), at if is_by_time else 0))
        return paragraphs

    def _pattern(self, group: Sequence[Sighting]) -> str:
        lead = group[0].pattern
        alike = [each.pattern for each in group if each.pattern.verdict == lead.verdict]
        count = sum(pattern.count for pattern in alike)
        words = [f"{count:,}×"]
        if lead.first:
            words.append(self.style.between(min(each.first or lead.first for each in alike), _last(alike)))
        if len(set(self.names.values())) > 1:
            words.append(some(list(dict.fromkeys(self._name(pattern.log) for pattern in alike)), 3))
        if len(self.digests) > 1:
            words.append(f"[{self._hosts(group)}]")
        if remark := self._remark(lead.verdict, alike):
            words.append(f"({remark})")
        limit = ROUTINE_CHARS if lead.verdict == "routine" else LINE_CHARS
        text = f"{' '.join(words)}: {self.style.entry(lead.example, limit)}"
        if lead.other_example:
            other = self.style.line(lead.other_example, ROUTINE_CHARS)
            text += f"\n    (about {lead.example_share:.0%} have the names above; next commonest: {other})"
        return text

    def _remark(self, verdict: PatternVerdict, alike: Sequence[LogPattern]) -> str:
        lead = alike[0]
        usual = sum(pattern.usual for pattern in alike)
        if verdict == "surged":
            remarks = [f"usually {amount(usual)}"] if usual else []
            if lead.began:
                remarks.append(f"first seen {self.style.clock(lead.began)}")
            slices = map(sum, zip(*(pattern.slices for pattern in alike), strict=False))
            return "; ".join([*remarks, self.style.slices(slices)])
        if verdict == "slower":
            since = self.style.clock(lead.began)
            return f"about {amount(lead.took)} from {since}, usually {amount(lead.usually_took)}"
        if verdict == "stopped":
            return f"none since {self.style.clock(_last(alike))}, usually {amount(usual)}"
        if verdict == "rare" and lead.before:
            return f"{sum(pattern.before for pattern in alike)} before"
        return ""

    def _hosts(self, group: Sequence[Sighting]) -> str:
        """Which have it as the heading says, which have it otherwise, and which lack it."""
        lead = group[0].pattern
        counts = {host: digest.counts.get(lead.key, 0) for host, digest in self.digests.items()}
        alike = list(dict.fromkeys(each.host for each in group if each.pattern.verdict == lead.verdict))
        others = [host for host in self.digests if counts[host] and host not in alike]
        lacking = [host for host in self.digests if not counts[host] and host not in alike]
        if lead.verdict == "routine":
            return some([*alike, *others], NAMED_HOSTS) if lacking else "all hosts"
        parts = [some([f"{host} {counts[host] or lead.count:,}×" for host in alike], NAMED_HOSTS)]
        if len(alike) == 1:
            parts = [alike[0]]
        if others:
            parts.append(f"also {some([f'{host} {counts[host]:,}×' for host in others], NAMED_HOSTS)}")
        if lacking:
            parts.append(f"not {some(lacking, 3)}")
        return "; ".join(parts)

    def _requests(self) -> dict[str, list[_Paragraph]]:
        departing = []
        steady = []
        for host, digest in self.digests.items():
            for log in digest.logs:
                label = f"{host} {self._name(log.name)}" if len(self.digests) > 1 else self._name(log.name)
                if any(row.departs for row in log.requests):
                    departing.append(traffic.departures(label, log, self.style))
                elif log.requests and log.requests[0].span.count:
                    steady.append(traffic.steady(label, log, self.style))
        return {"departing": _line_by_line(departing), "steady": _line_by_line(steady)}

    def _name(self, log: str) -> str:
        return self.style.line(self.names.get(log, log), 80)


def _telling(sighting: Sighting) -> tuple[int, tuple[float, ...]]:
    return _ORDER.index(sighting.pattern.verdict), sighting.pattern.weight


def _last(patterns: Sequence[LogPattern]) -> float:
    return max(pattern.last for pattern in patterns)


def _line_by_line(tables: list[list[str]]) -> list[_Paragraph]:
    """Every table's first line gets room before any second line does. They are shown table by table."""
    longest = max(map(len, tables), default=0)
    return [
        _Paragraph(table[row], number)
        for row in range(longest)
        for number, table in enumerate(tables)
        if row < len(table)
    ]


def _move(waiting: list[_Paragraph], shown: list[_Paragraph], room: float) -> int:
    """Moves those that fit, in order, and returns their size."""
    size = 0
    while waiting and size + len(waiting[0].text.encode()) < room:
        size += len(waiting[0].text.encode()) + 1
        shown.append(waiting.pop(0))
    return size
