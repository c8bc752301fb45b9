"""/alerts, and the secret addresses that alerts are posted to."""

import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass

from bot.agent.tools import Person
from bot.chat.exchange import Exchange, Refused
from bot.chat.feature import Feature
from bot.chat.messenger import Messenger
from bot.display.blocks import Text
from bot.display.texts import say
from bot.oncall.incidents.wording import by_name
from bot.settings import Settings
from bot.store import alerts, outbox
from bot.store.alerts import Address, Feed
from bot.store.chats import is_group
from bot.store.connection import Batch, Store
from bot.store.outbox import Button, Post
from bot.store.work import Lease

MAX_ADDRESSES, ID_CHARS = 10, 8
_RECEIVER = """receivers:
  - name: pocketops
    webhook_configs:
      - url: {url}
        send_resolved: true"""


async def address_of(store: Store, token: str) -> tuple[Address | None, int]:
    """With the number of alerts that wait at it."""
    address, waiting = await alerts.find_address(store, token[:ID_CHARS]) if token.isascii() else (None, 0)
    return (address, waiting) if address and hmac.compare_digest(address.digest, _digest(token)) else (None, 0)


@dataclass
class Addresses(Feature):
    store: Store
    settings: Settings
    messenger: Messenger

    def __post_init__(self) -> None:
        self.commands = {"alerts": self._command}
        self.taps = dict.fromkeys(["unaddress", "alerts_on", "alerts_off"], self._change)
        self.jobs = {"address": self._issue}

    async def forget(self, exchange: Exchange, person: Person) -> None:
        for address in await alerts.addresses(self.store):
            if address.creator == person.id:
                Feed(self.store, address.id).revoke(exchange.batch)
                _tell(exchange.batch, address, "address_orphaned")

    async def move(self, batch: Batch, old: str, new: str) -> None:
        for address in await alerts.addresses(self.store, old):
            address.model_copy(update={"chat": new}).save(batch)

    async def _command(self, exchange: Exchange) -> None:
        word, here = exchange.incoming.text.lower(), await alerts.addresses(self.store, exchange.chat.key)
        if not word and here:
            blocks, buttons = await self._list(exchange, here)
            return exchange.show(*blocks, buttons=buttons)
        exchange.require(bool(self.settings.alert_listen or self.settings.alert_url), "alerts_not_set")
        exchange.require(word in ("new", "新建"), "usage_alerts")
        exchange.require(exchange.person.operates, "needs_operator")
        if len(here) >= MAX_ADDRESSES:
            raise Refused(exchange.words("addresses_full", limit=MAX_ADDRESSES))
        id_, language = secrets.token_hex(ID_CHARS // 2), exchange.incoming.language
        Address(id=id_, chat=exchange.chat.key, creator=exchange.person.id, language=language).save(exchange.batch)
        exchange.batch.wake(f"address:{id_}")
        return exchange.audit("addressed", id_)

    async def _issue(self, lease: Lease) -> None:
        """The token goes past the outbox, which would put it on Redis's disk."""
        address, _ = await alerts.find_address(self.store, lease.subject)
        if not address:
            return
        token = address.id + secrets.token_hex(16)
        address.model_copy(update={"digest": _digest(token)}).save(batch := Batch())
        await lease.write(batch)
        host, port = self.settings.alert_listen or ("", 0)
        host = self.settings.host_name if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        url = f"{(self.settings.alert_url or f'http://{host}:{port}').rstrip('/')}/alerts/{token}"
        blocks = [
            *(Text(say(address.language, "address_new", id=address.id)), Text(url, "code")),
            *(Text(say(address.language, "address_alertmanager")), Text(_RECEIVER.format(url=url), "code")),
            *(Text(say(address.language, "address_others")), Text(f"curl -fsS --retry 5 -d 'Test' {url}", "code")),
        ]
        batch = Batch()
        if not await self.messenger.whisper(address.creator, blocks):
            Feed(self.store, address.id).revoke(batch)
            _tell(batch, address, "address_undelivered")
        elif is_group(address.chat):
            _tell(batch, address, "address_sent")
        await lease.write(batch, release=True)

    async def _change(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        verb, here = exchange.incoming.verb, await alerts.addresses(self.store, exchange.chat.key)
        if not (address := next((each for each in here if each.id == exchange.incoming.text), None)):
            raise Refused(exchange.words("already_gone"))
        if verb == "unaddress":
            Feed(self.store, address.id).revoke(exchange.batch)
            here.remove(address)
        else:
            address.investigates = verb == "alerts_on"
            exchange.batch.expect(1, "HEXISTS", "alert-addresses", address.id)
            address.save(exchange.batch)
        exchange.audit(verb, address.id)
        blocks, buttons = await self._list(exchange, here)
        exchange.replace(Text(f"{exchange.words(f'did_{verb}')}: {address.id}"), *blocks, buttons=buttons)

    async def _list(self, exchange: Exchange, here: list[Address]) -> tuple[list[Text], list[list[Button]]]:
        blocks, buttons, now, words = [], [], time.time(), exchange.words
        for address in here:
            feed, (_, waiting) = Feed(self.store, address.id), await alerts.find_address(self.store, address.id)
            firing, muted = await feed.firing(now), await feed.muted(now)
            counts = {"muted": sum(each.alert.key in muted for each in firing), "waiting": waiting}
            parts = [words("address_firing", id=address.id, count=len(firing))]
            parts += [words(f"address_{name}", count=count) for name, count in counts.items() if count]
            blocks.append(Text(f"{' · '.join(parts)}\n{by_name(firing, exchange.incoming.language)}"))
            verbs = "alerts_off" if address.investigates else "alerts_on", "unaddress"
            buttons.append([Button(words(verb, id=address.id), f"{verb}:{address.id}") for verb in verbs])
        return blocks, buttons


def _tell(batch: Batch, address: Address, key: str) -> None:
    outbox.send(batch, address.chat, Post(blocks=[Text(say(address.language, key, id=address.id))]))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
