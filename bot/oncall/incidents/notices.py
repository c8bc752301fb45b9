"""The job `alerts:<address>`, which turns what arrived into notices, and the buttons on those."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from bot.chat.exchange import Exchange, Refused
from bot.chat.feature import Feature
from bot.display.blocks import Attachment, Text, clip
from bot.display.texts import say
from bot.oncall.incidents import news
from bot.oncall.incidents.investigations import Investigations
from bot.oncall.incidents.wording import MAX_IN_FULL, by_name, in_full, listing
from bot.store import alerts, outbox
from bot.store.alerts import Address, Delivery, Feed, Notice, Record
from bot.store.chats import Cause
from bot.store.connection import Batch, Store
from bot.store.outbox import Button, Post
from bot.store.work import Lease

BURST, BURST_SECONDS = 5, 300  # so many notices go out at once; further ones are gathered
FIRST_WAIT, LONGEST_WAIT = 2.0, 30
MUTE_SECONDS = 3600
MAX_OTHERS = 30  # of each address, shown to the model beside an alert


@dataclass
class Notices(Feature):
    store: Store
    investigations: Investigations
    host_of: Callable[[str], str | None]

    def __post_init__(self) -> None:
        self.jobs = {"alerts": self._take, "unmute": self._unmute}
        self.taps = {"investigate": self._investigate, "mute": self._mute}

    async def _take(self, lease: Lease) -> None:
        feed, batch, now = Feed(self.store, lease.subject), Batch(), time.time()
        address, first, waiting, told = await feed.head()
        if not (address and first):
            return
        batch.drains = True  # what was accepted is told, even when Redis is full
        excess = sum(at > now - BURST_SECONDS for at in told) - BURST
        if excess >= 0 and now < (due := told[0] + min(FIRST_WAIT * 2**excess, LONGEST_WAIT)):
            batch.wake_at(feed.job, due)
        else:
            deliveries = await feed.arrivals() if excess >= 0 else [first]
            await self._announce(batch, feed, address, deliveries, now)
            feed.dequeue(batch, deliveries)
            if waiting > len(deliveries):
                batch.wake(feed.job)
        await lease.write(batch, release=True)

    async def _announce(self, batch: Batch, feed: Feed, address: Address, came: list[Delivery], now: float) -> None:
        records, muted = await feed.records({each.key for one in came for each in one.alerts}), await feed.muted(now)
        changed, withheld = news.hear(records, came), _withheld(came, address.language)
        if fired := [each for each in changed if each.alert.firing and each.alert.key not in muted]:
            latest = {each.alert.key: records[each.alert.key] for each in fired}
            notice = Notice(id=secrets.token_hex(8), address=address.id, keys=list(latest))
            notice.save(batch)
            note = ""
            for each in latest.values():
                each.notice = notice.id
            fresh = [each for each in latest.values() if each.alert.firing and not each.investigated]
            if address.investigates and fresh:
                asker, facts = (address.chat, address.creator, address.language), await self._facts(address, fresh)
                started = await self.investigations.start(batch, *asker, _origin(notice, fresh), facts)
                note = "" if started else self.investigations.why_not(address.language)
                for each in fresh:
                    each.investigated = started
            _show(batch, address, fired, Post(buttons=_buttons(notice, address), tag=notice.id), note, withheld)
        elif withheld:  # the news may be among those
            _show(batch, address, [], Post(), withheld)
        ended = [each for each in changed if not each.alert.firing and each is records[each.alert.key]]
        if over := [each for each in ended if each.notice or each.alert.key not in muted]:
            _show(batch, address, over, Post(under=over[0].notice))
        if fired or withheld or over:
            feed.note_told(batch, now)
        await feed.save(batch, records.values())

    async def _facts(self, address: Address, records: list[Record]) -> str:
        now, own = time.time(), {each.alert.key for each in records}
        feeds = [Feed(self.store, each.id) for each in await alerts.addresses(self.store, address.chat)]
        others = [each for feed in feeds for each in await feed.firing(now, MAX_OTHERS) if each.alert.key not in own]
        lines = [f"Firing with it (at most {MAX_OTHERS} of each address):\n{by_name(others, 'en')}\n"] if others else []
        if len(records) > MAX_IN_FULL:
            lines.append(f"{listing(records, 'en', now)}\nThe first of them:")
        first = [each.alert for each in records[:MAX_IN_FULL]]
        hosts = {each.instance: self.host_of(each.instance) for each in first if each.instance}
        lines += [f"{at} is the host {host}." if host else f"{at} is no known host." for at, host in hosts.items()]
        lines += dict.fromkeys(f"Rule: {each.rule}" for each in first if each.rule)
        return "\n".join([*lines, "This alert:", listing(records[:MAX_IN_FULL], "en", now)])

    async def _investigate(self, exchange: Exchange) -> None:
        notice, address = await self._tapped(exchange)
        records = list((await Feed(self.store, address.id).records(notice.keys)).values())
        exchange.require(bool(records), "already_gone")
        exchange.require(not await self.investigations.is_under_way(address.chat, notice.id), "investigation_waiting")
        batch, facts = exchange.batch, await self._facts(address, records)
        outbox.tag(batch, address.chat, notice.id, exchange.incoming.message)
        asker = address.chat, exchange.person.id, exchange.incoming.language
        await self.investigations.start(batch, *asker, _origin(notice, records), facts, asked=True)
        exchange.toast = exchange.words("investigating")

    async def _mute(self, exchange: Exchange) -> None:
        notice, address = await self._tapped(exchange)
        now = time.time()
        Feed(self.store, address.id).mute(exchange.batch, notice.keys, now, now + MUTE_SECONDS)
        exchange.batch.wake_at(f"unmute:{notice.id}", now + MUTE_SECONDS)
        exchange.audit("muted", f"{address.id} ×{len(notice.keys)}")
        exchange.tell("muted", name=exchange.person.name)

    async def _unmute(self, lease: Lease) -> None:
        """Says what is still firing, since it may have begun again unseen."""
        notice, address = await self._find(lease.subject)
        if notice and address:
            feed, batch, now = Feed(self.store, address.id), Batch(), time.time()
            records = await feed.records(set(notice.keys) - await feed.muted(now))
            if firing := [each for each in records.values() if each.firing_until > now]:
                post = Post(buttons=_buttons(notice, address), under=notice.id)
                _show(batch, address, firing, post, say(address.language, "unmuted"))
            await lease.write(batch, release=True)

    async def _tapped(self, exchange: Exchange) -> tuple[Notice, Address]:
        exchange.require(exchange.person.operates, "needs_operator")
        notice, address = await self._find(exchange.incoming.text)
        if not (notice and address and address.chat == exchange.chat.key):
            raise Refused(exchange.words("already_gone"))
        return notice, address

    async def _find(self, id_: str) -> tuple[Notice | None, Address | None]:
        notice = await alerts.find_notice(self.store, id_)
        return notice, (await alerts.find_address(self.store, notice.address))[0] if notice else None


def _show(batch: Batch, address: Address, records: list[Record], post: Post, *notes: str) -> None:
    now = time.time()
    post.blocks = [Text(listing(records, address.language, now)), *(Text(note, "italic") for note in notes if note)]
    outbox.send(batch, address.chat, post)
    if len(records) > MAX_IN_FULL:
        whole = "\n\n".join(in_full(each, address.language, now, 400) for each in records).encode("utf-8-sig")
        outbox.send(batch, address.chat, Post(file=Attachment("alerts.txt", whole), language=address.language))


def _withheld(came: list[Delivery], language: str) -> str:
    counts = {one.alerts[0].name: one.withheld for one in came if one.withheld}
    names = clip(", ".join(counts), 200)
    return say(language, "alerts_withheld", count=sum(counts.values()), names=names) if counts else ""


def _origin(notice: Notice, records: list[Record]) -> Cause:
    return Cause(kind="investigation", tag=notice.id, subject=records[0].alert.name)


def _buttons(notice: Notice, address: Address) -> list[list[Button]]:
    return [[Button(say(address.language, verb), f"{verb}:{notice.id}") for verb in ("investigate", "mute")]]
