"""One chat's incidents: takes its events in order, and decides what follows from them. No I/O, and no words."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from bot.oncall.incidents import grouping, hearing
from bot.oncall.incidents.brevity import for_keeping, tidied
from bot.oncall.incidents.decisions import Decisions
from bot.oncall.incidents.grouping import Grouping
from bot.oncall.incidents.hushing import Hush
from bot.oncall.incidents.thread import Thread
from bot.store.alerts import Alert, Delivery, Source, Supplement, Withdrawal
from bot.store.duty import Responder, Silence
from bot.store.incidents import ChatEvent, Incident, Member, Remark, Status

MAX_REMEMBERED = 5000  # alerts of one chat, open or lately ended
_STATUS_OF_STATE: dict[str, Status] = {
    "firing": "firing",
    "unseen": "unseen",
    "once": "once",
    "over": "resolved",
    "withdrawn": "withdrawn",
}


@dataclass(frozen=True)
class Surroundings:
    """All that the decisions rest on, besides the incidents and the events."""

    chat: str
    now: float
    escalate_seconds: float
    line: Sequence[Responder]  # whom to page, in order
    silences: Sequence[Silence]
    known_ends: Collection[str]
    known_name: Callable[[str], str | None]  # of the host that a label is about
    new_id: Callable[[], str]


def decide(incidents: list[Incident], events: Sequence[ChatEvent], around: Surroundings) -> Decisions:
    """Brings the incidents up to date, and appends those that open."""
    earliest = min((event.at for event in events if isinstance(event, Delivery)), default=around.now)
    desk = _Desk(incidents, around, earliest)
    for event in events:
        if isinstance(event, Delivery):
            desk.hear(event)
        elif isinstance(event, Withdrawal):
            desk.withdraw(event)
        elif isinstance(event, Supplement):
            desk.supplement(event)
        elif isinstance(event, Remark):
            desk.remark(event)
    return desk.settle()


class _Desk:
    def __init__(self, incidents: list[Incident], around: Surroundings, earliest: float) -> None:
        self._incidents = incidents
        self._around = around
        self._decisions = Decisions()
        self._hush = Hush(around.silences, around.chat, around.now)
        self._threads = {incident.id: self._thread_of(incident) for incident in incidents}
        self._known_ends = set(around.known_ends)
        remembered = sorted((each for each in incidents if not each.forgotten), key=lambda each: each.opened)
        # Silenced alerts group among themselves, so that one host's maintenance keeps no other trouble open.
        self._shown = Grouping((each for each in remembered if each.posted), earliest)
        self._hidden = Grouping((each for each in remembered if not each.posted), earliest)
        self._homes: dict[str, Thread] = {}  # by a member's key, the incident that heard of it last
        for incident in remembered:
            for member in incident.members.values():
                known = self._known(member.key)
                if not known or (member.is_open, member.changed) >= (known.is_open, known.changed):
                    self._homes[member.key] = self._threads[incident.id]

    def hear(self, delivery: Delivery) -> None:
        source = delivery.source
        beginning = [alert for alert in delivery.alerts if not alert.is_end]
        storms = grouping.storms_in([a for a in beginning if hearing.member_key(source, a) not in self._homes])
        for alert in delivery.alerts:
            self._hear_alert(source, tidied(alert), delivery.at, alert.severity in storms)
        if delivery.withheld:
            self._decisions.incomplete.append(delivery)

    def withdraw(self, withdrawal: Withdrawal) -> None:
        for key, thread in self._homes.items():
            member = thread.incident.members[key]
            if member.source.id == withdrawal.source.id and member.is_open:
                thread.end(member, "withdrawn", withdrawal.at, withdrawal.why)

    def supplement(self, supplement: Supplement) -> None:
        for key in hearing.keys_of(supplement):
            member = self._known(key)
            if member and member.told and not member.silenced_until:
                self._homes[key].add_evidence(supplement.blocks, supplement.files)
                return

    def remark(self, remark: Remark) -> None:
        if thread := self._threads.get(remark.incident):
            thread.note(remark.happening)

    def settle(self) -> Decisions:
        self._make_room()
        for thread in sorted(self._threads.values(), key=lambda thread: -thread.incident.gravity):
            thread.settle()
        return self._decisions

    def _hear_alert(self, source: Source, alert: Alert, at: float, in_storm: bool) -> None:
        key = hearing.member_key(source, alert)
        known = self._known(key)
        if not known and alert.state == "over" and not source.resolves:
            known = self._namesake(source, alert)
        meaning = hearing.meaning(known, alert, at)
        if meaning == "stray_end":
            self._hear_stray_end(source, alert, at)
        elif not known or meaning in ("new", "renewed"):
            self._admit(self._member(source, alert, at), alert, known, in_storm)
        elif meaning == "ended":
            ended = hearing.end_of(known, alert, at)
            self._homes[known.key].end(known, _STATUS_OF_STATE[alert.state], at, alert.text, ended)
            self._known_ends.add(key)
        elif meaning == "returned":
            self._homes[key].arrive(self._succeeding(known, self._member(source, alert, at)), alert)
        elif meaning in ("changed", "recurred"):
            known.source = source
            self._homes[key].change(known, alert, _STATUS_OF_STATE[alert.state], at, meaning == "recurred")
        elif meaning == "repeat":
            known.source = source
            known.heard = at
            if source.resolves or alert.started == known.alert.started:
                known.alert = for_keeping(alert)

    def _admit(self, member: Member, alert: Alert, earlier: Member | None, in_storm: bool) -> None:
        at = member.changed
        if earlier and earlier.is_open:
            self._homes[member.key].end(earlier, "replaced", at)
            self._homes[member.key].mark_end()
        elif earlier and member.status != "once" and at - earlier.changed < hearing.FLAP_SECONDS:
            self._succeeding(earlier, member)
            member.investigated = earlier.investigated or self._homes[member.key].incident.investigation == "started"
        groups = self._hidden if member.silenced_until else self._shown
        incident = self._incident_for(member, groups, in_storm)
        thread = self._threads[incident.id]
        before = incident.members.get(member.key)
        if before and member.status == "once":
            thread.change(before, alert, "once", at, recurred=True)
        else:
            thread.arrive(member, alert)
        self._homes[member.key] = thread
        groups.add(incident, member)

    def _incident_for(self, member: Member, groups: Grouping, in_storm: bool) -> Incident:
        at = member.changed
        if member.alert.alone:
            incident = self._open(member)
            incident.kind = "alone"
            return incident
        if related := groups.related(member, at):
            return related
        if not in_storm and not groups.is_crowded(member, at):
            return self._open(member)
        incident = groups.storm(member, at) or self._open(member)
        incident.kind = "storm"
        return incident

    def _open(self, first: Member) -> Incident:
        incident = Incident(
            id=self._around.new_id(),
            chat=self._around.chat,
            creator=first.source.creator,
            language=first.source.language,
            opened=first.changed,
            severity=first.alert.severity,
        )
        self._incidents.append(incident)
        self._threads[incident.id] = self._thread_of(incident)
        return incident

    def _hear_stray_end(self, source: Source, alert: Alert, at: float) -> None:
        """Its firing may have been lost on the way, so it is told. A job's nightly "ok" is told only the first time."""
        member = self._member(source, alert, at)
        if not source.resolves and member.key not in self._known_ends and not member.silenced_until:
            member.ending = alert.text
            member.ended = hearing.end_of(member, alert, at)
            self._decisions.stray_ends.append(member)
        self._known_ends.add(member.key)

    def _namesake(self, source: Source, alert: Alert) -> Member | None:
        """Some senders give each message an id of its own, so an end may be known only by its name and place."""
        if alert.started or hearing.member_key(source, alert) in self._known_ends:
            return None
        found = []
        for key, thread in self._homes.items():
            member = thread.incident.members[key]
            if member.is_open and member.source.id == source.id and member.alert.name == alert.name:
                found.append(member)
        alike = [each for each in found if (each.alert.host, each.alert.labels) == (alert.host, alert.labels)]
        return alike[0] if len(alike) == 1 else None

    def _make_room(self) -> None:
        """Those that are over go first, and then the least grave and oldest."""
        remembered = [incident for incident in self._incidents if not incident.forgotten]
        excess = sum(len(incident.members) for incident in remembered) - MAX_REMEMBERED
        for incident in sorted(remembered, key=lambda each: (not each.ended, each.gravity, each.opened)):
            if excess <= 0:
                return
            excess -= len(incident.members)
            self._threads[incident.id].drop()

    def _member(self, source: Source, alert: Alert, at: float) -> Member:
        member = Member(
            key=hearing.member_key(source, alert),
            source=source,
            alert=for_keeping(alert),
            hosts=grouping.hosts_of(alert, self._around.known_name),
            status=_STATUS_OF_STATE[alert.state],
            since=hearing.start_of(alert, at),
            changed=at,
            heard=at,
        )
        member.silenced_until = self._hush.until(member)
        return member

    def _succeeding(self, earlier: Member, member: Member) -> Member:
        member.times = earlier.times + 1
        member.investigated = earlier.investigated
        return member

    def _known(self, key: str) -> Member | None:
        thread = self._homes.get(key)
        return thread.incident.members[key] if thread else None

    def _thread_of(self, incident: Incident) -> Thread:
        around = self._around
        return Thread(incident, self._decisions, self._hush, around.line, around.escalate_seconds, around.now)
