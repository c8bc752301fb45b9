"""From the hosts' replies to a result: one text for the model, and for each host its own with its main lines."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from bot.agent.tools import Place, Result, ToolError
from bot.display.blocks import clip
from bot.display.texts import say
from bot.hosts.several import some
from bot.outpost.digest.records import HostDigest
from bot.tools.logs import briefs, coverage, traffic
from bot.tools.logs.sections import Sections
from bot.tools.logs.style import DigestStyle

ROOM = 6500  # bytes, for the whole text
LEAST_ROOM = 3500  # for the patterns, however much there is to say of what was read
DESCRIBED_HOSTS = 4  # of the others it says only how much was read
NAMED_REASONS = 6
MAIN_LINES = 3
MAIN_CHARS = 200

_DIGEST = TypeAdapter(HostDigest)
_MAIN = {"new": "logs_new", "surged": "logs_surged", "slower": "logs_slower", "stopped": "logs_stopped"}


@dataclass(frozen=True)
class DigestWriter:
    style: DigestStyle
    match: str
    language: str
    brief: bool = False
    peers: Collection[str] = ()  # hosts that are read only to compare with

    def result(self, answers: Sequence[Place]) -> Result:
        digests: dict[str, HostDigest] = {}
        places = []
        for place in answers:
            try:
                if not place.error:
                    digests[place.name] = self._kept(place.name, _DIGEST.validate_python(place.data))
                places.append(place)
            except ValidationError:
                places.append(Place(place.name, error="its reply was no digest. Run `pocketops hosts update`."))
        host = places[0].name if len(places) == 1 else ""
        signature = f"\n(host: {host})" if host else ""
        if not digests:
            why = places[0].error if host else "\n".join(["no host gave a result.", *self._unread({}, places)])
            error = ToolError(why + signature)
            error.places = places
            raise error

        text = self._text(digests, places) + signature
        places = [self._place(place, digests[place.name]) if place.name in digests else place for place in places]
        notices = []
        if failed := [place.name for place in places if place.error]:
            notices.append(say(self.language, "hosts_failed", hosts=some(failed)))
        if blind := [place.name for place in places if place.blind]:
            notices.append(say(self.language, "logs_partly", hosts=some(blind)))
        return Result(text, places=places, host=host, notice=" ".join(notices))

    def _kept(self, host: str, digest: HostDigest) -> HostDigest:
        if host in self.peers:
            return briefs.of_a_peer(digest)
        return briefs.of_a_host(digest) if self.brief else digest

    def _place(self, place: Place, digest: HostDigest) -> Place:
        return Place(
            place.name,
            text=self._text({place.name: digest}, [place]),
            blind=coverage.listed(self._gaps(place, digest)),
            summary=self._main_lines(digest),
        )

    def _text(self, digests: Mapping[str, HostDigest], places: Sequence[Place]) -> str:
        style = self.style
        end = datetime.fromtimestamp(style.span.end, style.zone)
        heading = f"Logs of {style.between(style.span.start, style.span.end)} on {end:%Y-%m-%d} (UTC{end:%z})"
        if self.match:
            heading += ", only the lines that match"
        heading += ". Each pattern once: count, first–last, and a real line with its own clock."
        if peers := [host for host in digests if host in self.peers]:
            heading += f" Of {some(peers)}, only what departs from the time before."
        remarks = "\n".join([*self._read(digests), *self._unread(digests, places)])
        room = max(LEAST_ROOM, ROOM - len(heading) - len(remarks.encode()))
        patterns = Sections(digests, coverage.short_names(digests.values()), style).text(room)
        return "\n".join([heading, patterns or self._nothing(digests), remarks])

    def _nothing(self, digests: Mapping[str, HostDigest]) -> str:
        has_lines = any(log.lines for digest in digests.values() for log in digest.logs)
        return "Nothing departs." if has_lines else "No lines in the span."

    def _read(self, digests: Mapping[str, HostDigest]) -> list[str]:
        hosts = list(digests)
        if len(hosts) == 1:
            return [f"Read: {coverage.read(digests[hosts[0]], self.style)}"]
        described = [host for host in hosts if host not in self.peers]
        if len(described) > DESCRIBED_HOSTS:
            described = described[:1]
        others = [host for host in hosts if host not in described]
        lines = [f"Read on {host}: {coverage.read(digests[host], self.style)}" for host in described]
        totals = [f"{host} {sum(log.lines for log in digests[host].logs):,}" for host in others]
        if totals:
            lines.append(f"Lines read on the others: {some(totals, 30)}")
        return lines

    def _unread(self, digests: Mapping[str, HostDigest], places: Sequence[Place]) -> list[str]:
        hosts_by_reason = defaultdict(list)
        for place in places:
            if place.error:
                hosts_by_reason[self.style.line(place.error)].append(place.name)
            elif gaps := self._gaps(place, digests[place.name]):
                hosts_by_reason[coverage.listed(gaps)].append(place.name)
        if len(places) == 1:
            return [f"NOT READ: {reason}" for reason in hosts_by_reason]
        reasons = list(hosts_by_reason.items())
        lines = [f"NOT READ on {some(hosts)}: {reason}" for reason, hosts in reasons[:NAMED_REASONS]]
        if others := [host for _, hosts in reasons[NAMED_REASONS:] for host in hosts]:
            lines.append(f"NOT READ, in part or at all: {some(others, 30)}")
        return lines

    def _gaps(self, place: Place, digest: HostDigest) -> list[str]:
        gaps = coverage.gaps(digest, coverage.short_names([digest]), self.style)
        if place.blind:  # the journal is closed, or its program failed
            gaps.insert(0, self.style.line(f"{place.blind} {place.stderr}"))
        return gaps

    def _main_lines(self, digest: HostDigest) -> str:
        """For a person, when there is no model to read the rest."""
        names = coverage.short_names([digest])
        risen = [pattern for pattern in digest.patterns if pattern.verdict in _MAIN]
        lines = []
        for pattern in sorted(risen, key=lambda pattern: not pattern.troubled)[:MAIN_LINES]:
            example = " ".join(self.style.entry(pattern.example, MAIN_CHARS).split())
            values = {
                "log": self.style.line(names.get(pattern.log, pattern.log), 80),
                "count": f"{pattern.count:,}",
                "at": self.style.clock(
                    pattern.last if pattern.verdict == "stopped" else pattern.began or pattern.first
                ),
                "line": clip(example, 2 * MAIN_CHARS),
            }
            lines.append(say(self.language, _MAIN[pattern.verdict], **values))
        departing = [log for log in digest.logs if log.requests and log.requests[0].departs]
        for log in departing[:1]:
            lines.append(f"{self.style.line(names[log.name], 80)}: {traffic.figures(log.requests[0].span)}")
        return "\n".join(lines)
