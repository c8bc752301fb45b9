"""What a run of a chat's incidents has decided, before any of it is worded or written."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from bot.display.blocks import Attachment, Block
from bot.store.alerts import Delivery, Source
from bot.store.duty import Responder
from bot.store.incidents import AlertNews, Happening, Incident, Member, TimelineEntry

MAX_ALERT_ENTRIES = 2000  # in one timeline

Topic = Literal[
    "notice",
    "edit",
    "graver",
    "new_host",
    "returned",
    "unsilenced",
    "changes",
    "evidence",
    "page",
    "call",  # a reminder that rings
    "reminder",
    "expiring",
    "fixed",
    "unfixed",
]


@dataclass(frozen=True)
class Announcement:
    topic: Topic
    incident: Incident
    members: Sequence[Member] = ()
    rings: bool = False
    to: Responder | None = None  # in private
    happening: Happening | None = None
    blocks: Sequence[Block] = ()
    files: Sequence[Attachment] = ()


@dataclass(frozen=True)
class Candidate:
    """An incident that is to be investigated, if the hour's limit allows."""

    incident: Incident
    source: Source  # whose creator's rights it gets


@dataclass
class Decisions:
    announcements: list[Announcement] = field(default_factory=list)
    entries: dict[str, list[TimelineEntry]] = field(default_factory=lambda: defaultdict(list))  # by the incident's id
    candidates: list[Candidate] = field(default_factory=list)
    rechecks: set[str] = field(default_factory=set)  # the jobs of the sources that are to look again
    stray_ends: list[Member] = field(default_factory=list)  # of alerts that the chat never heard firing
    incomplete: list[Delivery] = field(default_factory=list)  # whose sender left alerts out

    def record(self, incident: Incident, entry: TimelineEntry) -> None:
        if isinstance(entry, AlertNews):
            incident.alert_entries += 1
            if incident.alert_entries > MAX_ALERT_ENTRIES:
                return
        self.entries[incident.id].append(entry)


def come_back_at(incident: Incident, when: float) -> None:
    incident.due = min(when, incident.due or when)
