"""An incident's notice: the one message that always shows how it stands."""

from dataclasses import dataclass
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from bot.display.blocks import Block, Marked, Text, clip
from bot.display.texts import say
from bot.oncall.incidents.brevity import as_text, size
from bot.oncall.incidents.wording import MAX_IN_FULL, SEVERITIES, Wording, clock, duration, gravest_first
from bot.store.incidents import Incident, Member
from bot.store.outbox import Button

MAX_CHARS = 3500  # only a single message can be edited
FEW_NAMES = 8
CHECK_CHARS = 400
NAME_CHARS = 80


@dataclass(frozen=True)
class Notice:
    incident: Incident
    language: str
    zone: ZoneInfo
    investigations_per_hour: int

    def blocks(self) -> list[Block]:
        incident = self.incident
        told = gravest_first(member for member in incident.members.values() if member.told)
        if not told:  # those that it was posted for came back under a silence
            return [self._footer([])]
        wording = Wording(self.language, told)
        blocks = self._around(told, wording.listing(told))
        if size(blocks) > MAX_CHARS:
            blocks = self._around(told, wording.by_name(told, FEW_NAMES))
        return blocks

    def buttons(self) -> list[list[Button]]:
        id_ = self.incident.id
        take = Button(say(self.language, "take"), f"take:{id_}", "primary")
        investigate = Button(say(self.language, "investigate"), f"investigate:{id_}")
        silence = Button(say(self.language, "mute"), f"mute:{id_}")
        close = Button(say(self.language, "close"), f"close:{id_}")
        if self.incident.is_one_off:
            return [[take, investigate, silence]]
        if self.incident.ended:
            return [[investigate]]
        return [[take, investigate], [silence, close]]

    def _around(self, told: list[Member], listing: str) -> list[Block]:
        blocks: list[Block] = [Text(listing), *self._evidence(told), self._footer(told)]
        if len(told) > 1:
            blocks.insert(0, Text(self._heading(told)))
        if check := told[0].alert.check:  # so that a reply to the notice gives the model a place to start
            blocks.append(Text(clip(check, CHECK_CHARS), "collapsed"))
        return blocks

    def _evidence(self, told: list[Member]) -> list[Block]:
        """It stays as it was posted, while the alerts' own lines move on."""
        evidence = list(self.incident.evidence)
        current = {as_text(member.alert.evidence) for member in told}
        if evidence and not self.incident.is_one_off and as_text(evidence) not in current:
            evidence.insert(0, Text(say(self.language, "incident_at_first"), "italic"))
        if evidence and any(member.alert.name != self.incident.evidence_of for member in told):
            evidence.insert(0, Text(clip(self.incident.evidence_of, NAME_CHARS), "italic"))
        return evidence

    def _heading(self, told: list[Member]) -> str:
        firing = sum(member.is_open for member in told)
        if firing == len(told):
            return say(self.language, "incident_all_firing", count=firing)
        if firing:
            return say(self.language, "incident_some_firing", firing=firing, count=len(told))
        if self.incident.is_one_off:
            return say(self.language, "incident_one_offs", count=len(told))
        if all(member.status in ("resolved", "once") for member in told):
            return say(self.language, "incident_all_over", count=len(told))
        return say(self.language, "incident_all_ended", count=len(told))

    def _footer(self, told: list[Member]) -> Text:
        incident = self.incident
        language = self.language
        began = min(member.since for member in incident.members.values())
        marks = [clock(began, self.zone)]
        parts = [f"#{incident.number}", say(language, SEVERITIES[incident.severity])]
        if incident.is_one_off:
            parts.append(marks[0].words)
        elif incident.ended:
            lasted = max(member.ended for member in incident.members.values()) - began
            parts.append(say(language, "incident_lasted", start=marks[0].words, time=duration(lasted, language)))
        else:
            parts.append(say(language, "incident_since", start=marks[0].words))
        lines = [" · ".join(parts)]
        if until := max((member.silenced_until for member in told if member.is_open), default=0):
            marks.append(clock(until, self.zone))
            lines.append(say(language, "incident_silenced", until=marks[-1].words))
        lines.extend(self._remarks(told))
        if url := next((member.alert.link for member in told if member.alert.link), ""):
            site = urlsplit(url).hostname or ""
            if "." in site:
                marks.append(Marked(f"🔗 {clip(site, 60)}", url=url))
                lines.append(marks[-1].words)
            else:  # Telegram makes no link of it
                lines.append(f"🔗 {clip(url, 300)}")
        return Text("\n".join(lines), marks=tuple(marks))

    def _remarks(self, told: list[Member]) -> list[str]:
        incident = self.incident
        language = self.language
        lines = []
        if hidden := len(incident.members) - len(told):
            lines.append(say(language, "incident_hidden", count=hidden))
        if incident.kind == "storm" and len(told) > 1:
            lines.append(say(language, "incident_storm"))
        if len(told) > MAX_IN_FULL:
            lines.append(say(language, "incident_whole", number=incident.number))
        if incident.investigation == "refused":
            lines.append(say(language, "investigations_spent", limit=self.investigations_per_hour))
        if incident.closer:
            lines.append(say(language, "incident_closed_by", name=incident.closer))
        elif incident.taker and incident.ended and not incident.is_one_off:
            lines.append(say(language, "incident_was_taken", name=incident.taker))
        elif incident.taker:
            lines.append(say(language, "incident_taken", name=incident.taker))
        elif incident.paged:
            names = ", ".join(responder.name for responder in incident.paged)
            lines.append(say(language, "incident_paged", names=clip(names, 100)))
        return lines
