"""One incident during a run: gathers what happens to it, then decides what its chat hears. No I/O, and no words."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.display.blocks import Attachment, Block
from bot.oncall.incidents import hearing, rechecks, ringing
from bot.oncall.incidents.brevity import for_keeping, size
from bot.oncall.incidents.decisions import Announcement, Candidate, Decisions, Topic, come_back_at
from bot.oncall.incidents.hushing import Hush
from bot.store.alerts import GRAVITY, Alert
from bot.store.duty import Responder
from bot.store.incidents import AlertNews, Happening, Incident, Member, Status

NOTICE_EVIDENCE_CHARS = 1000  # more follows the notice, which must stay one message
MAX_CHANGES = 2000  # that wait for a follow-up
PROMPT_FOLLOW_UPS = 8  # so many go out at once; further ones are gathered
FOLLOW_UP_WINDOW_SECONDS = 300
GATHER_SECONDS = 3  # for each follow-up beyond those


@dataclass
class Thread:
    incident: Incident
    decisions: Decisions
    hush: Hush
    line: Sequence[Responder]
    escalate_seconds: float
    now: float
    # News that is not silenced, each with its whole evidence.
    _arrived: list[Member] = field(default_factory=list)
    _changed: list[Member] = field(default_factory=list)
    _afterwards: list[Announcement] = field(default_factory=list)
    _pressing: bool = False  # somebody waits for the notice to change

    def arrive(self, member: Member, alert: Alert) -> None:
        self.incident.members[member.key] = member
        self.incident.ended = 0
        self.incident.closer = ""
        self._take_news(member, alert, self._arrived)

    def change(self, member: Member, alert: Alert, status: Status, at: float, recurred: bool) -> None:
        if recurred:
            member.times += 1
            member.first_text = member.first_text or member.alert.text
        else:
            member.first_text = ""
        member.alert = for_keeping(alert)
        member.status = status
        member.changed = at
        member.heard = at
        if status == "once":
            member.silenced_until = self.hush.until(member)
        self._take_news(member, alert, self._changed)

    def end(self, member: Member, status: Status, at: float, why: str = "", ended: float = 0) -> None:
        was_open = member.is_open
        member.status = status
        member.changed = at
        member.ended = ended or at
        member.ending = "" if why == member.alert.text else why  # many senders only repeat themselves
        self._record(member, member.alert.model_copy(update={"text": member.ending, "evidence": ()}))
        self.incident.stale = True
        if was_open and member.told and status not in ("closed", "replaced"):
            self._follow_up_on([member.model_copy()])

    def add_evidence(self, blocks: Sequence[Block], files: Sequence[Attachment]) -> None:
        self._afterwards.append(Announcement("evidence", self.incident, blocks=blocks, files=files))

    def note(self, happening: Happening) -> None:
        incident = self.incident
        if happening.kind == "expiring":
            self._ring_for_fix(happening)
            return
        self.decisions.record(incident, happening)
        if happening.kind == "taken":
            incident.taker = happening.who
            incident.taker_id = happening.person
        elif happening.kind == "left":
            self._do_without(happening.person)
        elif happening.kind == "closed":
            incident.closer = happening.who
            for member in self._open_members():
                self.end(member, "closed", happening.at)
        elif happening.kind == "asked":
            incident.investigation = "started"
        elif happening.kind == "skipped":
            incident.investigation = ""  # so that it gets one if it still fires after the silence
        elif happening.kind == "acted":
            rechecks.begin(incident, happening)
        if happening.kind in ("taken", "left", "closed", "asked", "silenced"):
            incident.stale = True
            self._pressing = True

    def drop(self) -> None:
        for member in self._open_members():
            self.end(member, "dropped", self.now)
        self.incident.forgotten = True
        self._pressing = True

    def mark_end(self) -> None:
        incident = self.incident
        if self._open_members():
            return
        if not incident.ended and all(member.times == 1 for member in incident.members.values()):
            self._pressing = True
        incident.ended = max(member.changed for member in incident.members.values())

    def settle(self) -> None:
        self.incident.due = None
        self.incident.silences = self.hush.checksum
        unsilenced = self._review_members()
        self.mark_end()
        self._announce_news(unsilenced)
        self.incident.level = ringing.level_of(self.incident)
        self._escalate()
        self._remind()
        self._follow_up()
        self.decisions.announcements.extend(self._afterwards)
        rechecks.carry_on(self.incident, self.decisions, self.now)
        self._forget_when_due()

    def _do_without(self, person: int) -> None:
        """Their page is no longer kept up to date, and what they had taken needs somebody else."""
        incident = self.incident
        incident.paged = [responder for responder in incident.paged if responder.id != person]
        if incident.taker_id == person and not incident.ended:
            incident.taker = ""
            incident.taker_id = 0
            incident.next_call = self.now + self.escalate_seconds

    def _take_news(self, member: Member, alert: Alert, news: list[Member]) -> None:
        if alert.gravity > self.incident.gravity:
            self.incident.severity = alert.severity
        self._record(member, member.alert)
        self.incident.stale = True
        if not member.silenced_until:
            news.append(member.model_copy(update={"alert": alert, "first_text": ""}))
            member.told = True

    def _review_members(self) -> list[Member]:
        """Ends those that have lapsed. Returns those whose silence is over."""
        unsilenced = []
        for member in self._open_members():
            lapses = hearing.lapses_at(member)
            if lapses and lapses <= self.now:
                self.end(member, "lapsed", self.now)
                continue
            until = self.hush.until(member)
            if until != member.silenced_until:
                self.incident.stale = True
                member.silenced_until = until
                if not until:
                    member.told = True
                    unsilenced.append(member.model_copy())
            for due in filter(None, [lapses, until]):
                come_back_at(self.incident, due)
        if unsilenced:
            self.decisions.record(self.incident, Happening(kind="unsilenced", at=self.now))
        return unsilenced

    def _announce_news(self, unsilenced: list[Member]) -> None:
        incident = self.incident
        news = [*self._arrived, *self._changed, *unsilenced]
        if not news:
            return
        standing = [each for each in news if each.status == "once" or incident.members[each.key].is_active]
        rings = any(member.alert.gravity > GRAVITY["info"] for member in standing)
        if not incident.posted:
            first = [*self._arrived, *unsilenced] or self._changed[:1]
            self._post_notice(first, rings)
            self._tell_quietly([member for member in self._changed if not any(member is each for each in first)])
        elif unsilenced:
            self._ring("unsilenced", news, rings)
        elif reason := ringing.reason_to_ring(incident, standing, self.now):
            self._ring(reason, news, rings)
        else:
            # The edited notice names a newcomer. Only what it cannot show needs a message.
            self._tell_quietly([*filter(_says_more, self._arrived), *self._changed])
        if ringing.escalates(incident) and not incident.next_call:
            incident.next_call = self.now + self.escalate_seconds
        self._propose_investigation(news)

    def _post_notice(self, members: list[Member], rings: bool) -> None:
        incident = self.incident
        incident.posted = True
        incident.stale = False
        incident.rang = self.now
        incident.reminded = self.now
        self.decisions.announcements.append(Announcement("notice", incident, rings=rings))
        first = members[0].alert
        all_alike = all(member.alert.evidence == first.evidence for member in members)
        if all_alike and size(first.evidence) <= NOTICE_EVIDENCE_CHARS:
            incident.evidence = first.evidence
            incident.evidence_of = first.name
            if files := [file for member in members for file in member.alert.files]:
                self.decisions.announcements.append(Announcement("evidence", incident, files=files))
        else:
            self._tell_quietly([member for member in members if _has_evidence(member)])

    def _ring(self, topic: Topic, members: list[Member], rings: bool) -> None:
        self.incident.rang = self.now
        self.incident.reminded = self.now
        self._pressing = True
        self.decisions.announcements.append(Announcement(topic, self.incident, members, rings))

    def _tell_quietly(self, members: list[Member]) -> None:
        """Evidence is not stored whole, so it cannot wait for the next follow-up."""
        if with_evidence := [member for member in members if _has_evidence(member)]:
            self.decisions.announcements.append(Announcement("evidence", self.incident, with_evidence))
        self._follow_up_on([member for member in members if not _has_evidence(member)])

    def _follow_up_on(self, members: list[Member]) -> None:
        self.incident.changes.extend(members)
        if len(self.incident.changes) >= MAX_CHANGES:
            self._pressing = True

    def _propose_investigation(self, news: list[Member]) -> None:
        if self.incident.investigation == "started":
            return
        worthy = [m for m in news if m.source.investigates and m.alert.severity != "info" and not m.investigated]
        if worthy:
            gravest = max(worthy, key=lambda member: member.alert.gravity)
            self.decisions.candidates.append(Candidate(self.incident, gravest.source))

    def _escalate(self) -> None:
        incident = self.incident
        if not ringing.escalates(incident):
            if any(member.silenced_until for member in self._open_members()):
                incident.next_call = 0  # the wait begins afresh after the silence
            return
        if not incident.next_call:
            return
        if incident.next_call <= self.now:
            if responder := ringing.next_in_line(incident, self.line):
                incident.paged.append(responder)
                incident.stale = True
                self.decisions.announcements.append(Announcement("page", incident, rings=True, to=responder))
                self.decisions.record(incident, Happening(kind="paged", at=self.now, who=responder.name))
            else:
                incident.calls += 1
                self._ring("call", self._active_members(), rings=True)
                self.decisions.record(incident, Happening(kind="reminded", at=self.now))
            incident.next_call = self.now + ringing.wait_after_call(incident, self.escalate_seconds)
        come_back_at(self.incident, incident.next_call)

    def _remind(self) -> None:
        due = ringing.quiet_reminder_due(self.incident)
        if due and due <= self.now:
            self.incident.reminded = self.now
            self.decisions.announcements.append(Announcement("reminder", self.incident, self._active_members()))
            due = ringing.quiet_reminder_due(self.incident)
        if due:
            come_back_at(self.incident, due)

    def _ring_for_fix(self, expiring: Happening) -> None:
        if not self._active_members():
            return
        self.decisions.record(self.incident, expiring)
        self._afterwards.append(Announcement("expiring", self.incident, rings=True, happening=expiring))

    def _follow_up(self) -> None:
        """Edits the notice and tells of changes, less often the more there have been."""
        incident = self.incident
        if not incident.posted:
            incident.stale = False
        if not incident.stale and not incident.changes:
            return
        recent = [at for at in incident.followed_up if at > self.now - FOLLOW_UP_WINDOW_SECONDS]
        excess = len(recent) - PROMPT_FOLLOW_UPS + 1
        if excess > 0 and not self._pressing and self.now < recent[-1] + excess * GATHER_SECONDS:
            come_back_at(self.incident, recent[-1] + excess * GATHER_SECONDS)
            return
        if incident.changes:
            in_order = sorted(incident.changes, key=lambda member: member.changed)
            self.decisions.announcements.append(Announcement("changes", incident, in_order))
        if incident.stale:
            self.decisions.announcements.append(Announcement("edit", incident))
        incident.changes = []
        incident.stale = False
        incident.followed_up = [*recent, self.now]

    def _forget_when_due(self) -> None:
        """An incident that is over is remembered for a while, to know an alert that flaps."""
        incident = self.incident
        if not incident.ended or incident.forgotten or incident.recheck or incident.stale or incident.changes:
            return
        due = incident.ended + hearing.FLAP_SECONDS
        if incident.kind == "alone" or due <= self.now:
            incident.forgotten = True
        else:
            come_back_at(self.incident, due)

    def _record(self, member: Member, alert: Alert) -> None:
        silenced = bool(member.silenced_until)
        entry = AlertNews(at=member.changed, status=member.status, alert=alert, silenced=silenced)
        self.decisions.record(self.incident, entry)

    def _open_members(self) -> list[Member]:
        return [member for member in self.incident.members.values() if member.is_open]

    def _active_members(self) -> list[Member]:
        return [member for member in self.incident.members.values() if member.is_active]


def _has_evidence(member: Member) -> bool:
    return bool(member.alert.evidence or member.alert.files)


def _says_more(member: Member) -> bool:
    """Than its line in the notice. The chat may have been told that it was over."""
    return _has_evidence(member) or member.status == "once" or member.times > 1
