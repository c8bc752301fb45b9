"""Puts what was decided into posts. No other code tells a chat of an alert."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot.display.blocks import Block, Text, clip
from bot.display.texts import say
from bot.oncall.incidents.brevity import as_text
from bot.oncall.incidents.decisions import Announcement, Decisions
from bot.oncall.incidents.notice import Notice
from bot.oncall.incidents.wording import Wording, duration, gravest_first
from bot.store import outbox
from bot.store.alerts import Delivery, Source
from bot.store.connection import Batch
from bot.store.duty import Responder
from bot.store.incidents import Incident, Member, Status
from bot.store.outbox import Post

MAX_EVIDENCE = 10  # different pieces in one message
_HEADINGS = {
    "graver": "incident_graver",
    "new_host": "incident_new_host",
    "returned": "incident_returned",
    "unsilenced": "incident_unsilenced",
    "call": "incident_call",
    "reminder": "incident_reminder",
}


@dataclass(frozen=True)
class Announcer:
    batch: Batch
    zone: ZoneInfo
    investigations_per_hour: int
    now: float

    def announce(self, decisions: Decisions) -> None:
        for announcement in decisions.announcements:
            self._announce(announcement)
        if decisions.stray_ends:
            self._tell_stray_ends(decisions.stray_ends)
        if decisions.incomplete:
            self._tell_withheld(decisions.incomplete)

    def _announce(self, news: Announcement) -> None:
        incident = news.incident
        if news.topic in ("notice", "edit"):
            notice = self._notice(incident, incident.language)
            self._post(news, Post(blocks=notice.blocks(), buttons=notice.buttons(), tag=incident.id, live=True))
            for responder in incident.paged:
                self._page(incident, responder, rings=False)
        elif news.to:
            self._page(incident, news.to, rings=True)
        elif news.topic == "changes":
            self._tell_changes(news)
        elif news.topic == "evidence":
            self._reply(news, [*_with_evidence(incident, news.members), *news.blocks])
        elif news.topic in _HEADINGS:
            lasted = duration(self.now - incident.opened, incident.language)
            heading = say(incident.language, _HEADINGS[news.topic], number=incident.number, time=lasted)
            blocks = [Text(heading), *_with_evidence(incident, news.members)]
            buttons = self._notice(incident, incident.language).buttons()
            self._post(news, Post(blocks=blocks, buttons=buttons, under=incident.id))
        else:
            self._tell_of_action(news)
        for file in [*news.files, *(file for member in news.members for file in member.alert.files)]:
            self._post(Announcement("evidence", incident), Post(file=file, under=incident.id))

    def _tell_changes(self, news: Announcement) -> None:
        """Each kind of end is a reply of its own, so that a recovery never stands under another heading."""
        incident = news.incident
        wording = _wording(incident)
        if going_on := [member for member in news.members if not member.ended]:
            self._reply(news, [Text(wording.listing(going_on))])
        for ended in _by_status(member for member in news.members if member.ended):
            blocks = [Text(wording.endings(ended))]
            if left := sum(member.is_open and member.told for member in incident.members.values()):
                blocks.append(Text(say(incident.language, "incident_left", count=left), "italic"))
            self._reply(news, blocks)

    def _tell_of_action(self, news: Announcement) -> None:
        incident = news.incident
        language = incident.language
        action = news.happening
        assert action
        what = Text(clip(action.text, 300), "code")
        if news.topic == "expiring":
            left = duration(round((action.until - self.now) / 60) * 60, language)
            heading = say(language, "fix_expiring", number=incident.number, time=left)
            self._post(news, Post(blocks=[Text(heading), what], under=action.tag))
            return
        since = duration(self.now - action.at, language)
        if news.topic == "fixed":
            self._reply(news, [Text(say(language, "fix_worked", time=since)), what])
            return
        blocks = [Text(say(language, "fix_failed", time=since)), what, Text(_wording(incident).by_name(news.members))]
        if any(member.heard < action.at for member in news.members):
            blocks.append(Text(say(language, "fix_unheard"), "italic"))
        self._reply(news, blocks)

    def _page(self, incident: Incident, responder: Responder, rings: bool) -> None:
        """A page is a copy of the notice, and is edited with it."""
        notice = self._notice(incident, responder.language)
        blocks = notice.blocks()
        if not incident.ended and not incident.taker:
            blocks.insert(0, Text(say(responder.language, "incident_page", number=incident.number)))
        post = Post(
            blocks=blocks,
            buttons=notice.buttons(),
            language=responder.language,
            tag=f"page:{incident.id}:{responder.id}",  # the owner may get several, and each must ring
            live=True,
            about=incident.id,
            silent=not rings,
            urgent=rings,
            creator=responder.id,  # so that the owner hears if this person cannot be reached
        )
        outbox.send(self.batch, str(responder.id), post)

    def _tell_stray_ends(self, members: Sequence[Member]) -> None:
        source = members[0].source
        wording = Wording(source.language, members)
        for ended in _by_status(members):
            self._tell_chat(source, wording.endings(ended))

    def _tell_withheld(self, deliveries: Sequence[Delivery]) -> None:
        source = deliveries[0].source
        counts = {delivery.alerts[0].name: delivery.withheld for delivery in deliveries}
        names = clip(", ".join(counts), 200)
        words = say(source.language, "alerts_withheld", count=sum(counts.values()), names=names)
        self._tell_chat(source, words)

    def _tell_chat(self, source: Source, text: str) -> None:
        post = Post(blocks=[Text(text)], language=source.language, creator=source.creator, silent=True)
        outbox.send(self.batch, source.chat, post)

    def _reply(self, news: Announcement, blocks: Sequence[Block]) -> None:
        if blocks:
            self._post(news, Post(blocks=blocks, under=news.incident.id))

    def _post(self, news: Announcement, post: Post) -> None:
        post.language = news.incident.language
        post.creator = news.incident.creator
        post.about = news.incident.id
        post.urgent = news.rings
        post.silent = not news.rings
        outbox.send(self.batch, news.incident.chat, post)

    def _notice(self, incident: Incident, language: str) -> Notice:
        return Notice(incident, language, self.zone, self.investigations_per_hour)


def _wording(incident: Incident) -> Wording:
    return Wording(incident.language, (member for member in incident.members.values() if member.told))


def _by_status(members: Iterable[Member]) -> list[list[Member]]:
    groups: dict[Status, list[Member]] = defaultdict(list)
    for member in members:
        groups[member.status].append(member)
    return list(groups.values())


def _with_evidence(incident: Incident, members: Sequence[Member]) -> list[Block]:
    """Alerts with the same evidence share it."""
    alike: dict[str, list[Member]] = defaultdict(list)
    for member in gravest_first(members):
        alike[as_text(member.alert.evidence)].append(member)
    groups = list(alike.values())
    wording = _wording(incident)
    blocks: list[Block] = []
    for group in groups[:MAX_EVIDENCE]:
        blocks.append(Text(wording.listing(group)))
        blocks.extend(group[0].alert.evidence)
    if rest := [member for group in groups[MAX_EVIDENCE:] for member in group]:
        blocks.append(Text(wording.by_name(rest)))
        blocks.append(Text(say(incident.language, "incident_whole", number=incident.number), "italic"))
    return blocks
