"""/heartbeat: make one, change its schedule, list them, or remove one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.tools import Person, ToolError
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.chat.messenger import Messenger
from bot.display.blocks import Text
from bot.display.texts import say
from bot.oncall.heartbeats import pings
from bot.oncall.heartbeats.deadlines import deadline
from bot.oncall.incidents.wording import clock
from bot.oncall.watches.schedules import is_interval, shortest_gap
from bot.oncall.webhooks.addresses import public_url
from bot.settings import Settings
from bot.store import absences, heartbeats, outbox
from bot.store.alerts import withdraw
from bot.store.chats import is_group
from bot.store.connection import Batch, Store
from bot.store.heartbeats import Heartbeat
from bot.store.outbox import Button, Post
from bot.store.work import Lease

MAX_HEARTBEATS = 50  # in a chat
MAX_NAME_CHARS = 60
MAX_SCHEDULE_CHARS = 100
_CURL = "curl -fsS -m 10 --retry 5 --retry-connrefused -o /dev/null"


@dataclass
class Heartbeats(Feature):
    store: Store
    settings: Settings
    messenger: Messenger

    for_operators = ("heartbeat",)

    def __post_init__(self) -> None:
        self.commands = {"heartbeat": self._command}
        self.taps = {"unheartbeat": self._tap_remove}
        self.jobs = {"heartbeat_address": self._issue}

    async def forget(self, exchange: Exchange, person: Person) -> None:
        """They know the address, and could report a success that never was."""
        for heartbeat in await heartbeats.every(self.store):
            if heartbeat.creator != person.id:
                continue
            _remove(exchange.batch, heartbeat)
            values = {"name": heartbeat.name, "schedule": heartbeat.schedule}
            exchange.tell("heartbeat_orphaned", **values)
            if is_group(heartbeat.chat):
                _tell(exchange.batch, heartbeat, say(heartbeat.language, "heartbeat_orphaned", **values))

    async def move(self, batch: Batch, old: str, new: str) -> None:
        for heartbeat in await heartbeats.of_chat(self.store, old):
            heartbeat.chat = new
            heartbeats.replace(batch, heartbeat)

    async def _command(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        here = await heartbeats.of_chat(self.store, exchange.chat.key)
        words = exchange.incoming.text.split()
        if not words:
            exchange.show(Text(await self._listing(exchange, here)), buttons=_buttons(exchange, here))
            return
        name = words[0]
        schedule = " ".join(words[1:]).strip("`'\"“”")
        known = next((each for each in here if each.name.casefold() == name.casefold()), None)
        if schedule.lower() == "off":
            self._remove_asked(exchange, known)
            return
        self._require_sound(exchange, name, schedule)
        if known:
            known.schedule = schedule
            known.since = time.time()
            heartbeats.replace(exchange.batch, known)
            exchange.tell("heartbeat_changed", name=known.name, schedule=schedule)
        elif len(here) >= MAX_HEARTBEATS:
            raise Declined(exchange.words("heartbeats_full", limit=MAX_HEARTBEATS))
        else:
            _create(exchange, name, schedule)
        exchange.audit("heartbeat", f"{name} {schedule}")

    def _require_sound(self, exchange: Exchange, name: str, schedule: str) -> None:
        exchange.require(bool(self.settings.alert_listen or self.settings.alert_url), "heartbeats_not_set")
        if len(name) > MAX_NAME_CHARS or len(schedule) > MAX_SCHEDULE_CHARS:
            raise Declined(exchange.words("heartbeat_too_long", name=MAX_NAME_CHARS, schedule=MAX_SCHEDULE_CHARS))
        try:
            period = shortest_gap(schedule, time.time(), self.settings.timezone)
        except (ToolError, OverflowError):
            raise Declined(exchange.words("usage_heartbeat")) from None
        exchange.require(period <= 366 * 86400, "heartbeat_too_rare")

    async def _issue(self, lease: Lease) -> None:
        """The token goes past the outbox, which would put it on Redis's disk."""
        heartbeat = await heartbeats.find(self.store, lease.subject)
        if not heartbeat:
            return
        token = pings.new_token(heartbeat)
        heartbeat.digest = pings.digest_of(token)
        heartbeat.since = time.time()
        batch = Batch()
        heartbeats.replace(batch, heartbeat)
        await lease.write(batch)
        batch = Batch()
        if not await self.messenger.whisper(heartbeat.creator, self._instructions(heartbeat, token)):
            _tell(batch, heartbeat, say(heartbeat.language, "heartbeat_undelivered"))
            _remove(batch, heartbeat)
        elif is_group(heartbeat.chat):
            _tell(batch, heartbeat, say(heartbeat.language, "heartbeat_sent", name=heartbeat.name))
        await lease.write(batch, release=True)

    def _instructions(self, heartbeat: Heartbeat, token: str) -> list[Text]:
        language = heartbeat.language
        zone = self.settings.timezone
        url = f"{public_url(self.settings)}/ping/{token}"
        schedule = heartbeat.schedule
        if not is_interval(schedule):
            schedule += f" ({zone.key})"
        due = clock(deadline(heartbeat.schedule, heartbeat.since, zone, self.settings.watch_min_seconds, []).at, zone)
        return [
            Text(say(language, "heartbeat_new", name=heartbeat.name, schedule=schedule, due=due.words)),
            Text(f"your-job && {_CURL} {url}", "code"),
            Text(say(language, "heartbeat_with_output")),
            Text(f"your-job >job.log 2>&1; {_CURL} --data-binary @job.log {url}/$?", "code"),
        ]

    async def _tap_remove(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        here = await heartbeats.of_chat(self.store, exchange.chat.key)
        self._remove_asked(exchange, next((each for each in here if each.id == exchange.incoming.text), None))

    def _remove_asked(self, exchange: Exchange, heartbeat: Heartbeat | None) -> None:
        if not heartbeat:
            raise Declined(exchange.words("heartbeat_unknown"))
        _remove(exchange.batch, heartbeat)
        exchange.audit("unheartbeat", heartbeat.name)
        exchange.tell("heartbeat_removed", name=heartbeat.name)

    async def _listing(self, exchange: Exchange, here: Sequence[Heartbeat]) -> str:
        zone = self.settings.timezone
        away = await absences.recent(self.store)
        entries = []
        for heartbeat in here:
            lines = [f"{_icon(heartbeat)} {heartbeat.name} · {heartbeat.schedule}"]
            if heartbeat.succeeded:
                lines.append(exchange.words("heartbeat_succeeded", at=clock(heartbeat.succeeded, zone).words))
            else:
                lines.append(exchange.words("heartbeat_never"))
            if not heartbeat.missed:
                due = deadline(heartbeat.schedule, heartbeat.since, zone, self.settings.watch_min_seconds, away)
                lines.append(exchange.words("heartbeat_due", at=clock(due.at, zone).words))
            entries.append("\n".join(lines))
        entries.append(exchange.words("usage_heartbeat"))
        if not (self.settings.alert_listen or self.settings.alert_url):
            entries.append(exchange.words("heartbeats_not_set"))
        return "\n\n".join(entries)


def _create(exchange: Exchange, name: str, schedule: str) -> None:
    heartbeat = Heartbeat(
        id=pings.new_id(),
        chat=exchange.chat.key,
        creator=exchange.person.id,
        language=exchange.incoming.language,
        name=name,
        schedule=schedule,
        since=time.time(),
    )
    heartbeats.expect_unchanged(exchange.batch, heartbeat)  # no other has its id
    heartbeats.save(exchange.batch, heartbeat)
    exchange.batch.wake(heartbeat.address_job)


def _icon(heartbeat: Heartbeat) -> str:
    if heartbeat.missed or heartbeat.failed:
        return "🔴"
    return "🟢" if heartbeat.succeeded else "⚪"


def _buttons(exchange: Exchange, here: Sequence[Heartbeat]) -> list[list[Button]]:
    return [[Button(exchange.words("heartbeat_remove", name=each.name), f"unheartbeat:{each.id}")] for each in here]


def _remove(batch: Batch, heartbeat: Heartbeat) -> None:
    heartbeats.delete(batch, heartbeat)
    withdraw(batch, heartbeat.source)


def _tell(batch: Batch, heartbeat: Heartbeat, words: str) -> None:
    outbox.send(batch, heartbeat.chat, Post(blocks=[Text(words)]))
