"""/alerts, and the secret addresses that alerts are posted to."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass

from bot.agent.tools import Person
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.chat.messenger import Messenger
from bot.display.blocks import Text
from bot.display.texts import say
from bot.oncall.incidents.listing import firing
from bot.settings import Settings
from bot.store import addresses, alerts, outbox
from bot.store.addresses import Address
from bot.store.chats import is_group
from bot.store.connection import Batch, Store
from bot.store.outbox import Button, Post
from bot.store.work import Lease

MAX_ADDRESSES = 10
ID_CHARS = 8
_RECEIVER = """receivers:
  - name: pocketops
    webhook_configs:
      - url: {url}
        send_resolved: true"""
_DONE = {"unaddress": "did_unaddress", "alerts_on": "did_alerts_on", "alerts_off": "did_alerts_off"}


async def address_of(store: Store, token: str) -> Address | None:
    if not token.isascii():
        return None
    address = await addresses.find(store, token[:ID_CHARS])
    if address and hmac.compare_digest(address.digest, _digest(token)):
        return address
    return None


@dataclass
class Addresses(Feature):
    store: Store
    settings: Settings
    messenger: Messenger

    def __post_init__(self) -> None:
        self.commands = {"alerts": self._command}
        self.taps = dict.fromkeys(_DONE, self._change)
        self.jobs = {"address": self._issue}

    async def forget(self, exchange: Exchange, person: Person) -> None:
        for address in await addresses.every(self.store):
            if address.creator == person.id:
                _revoke(exchange.batch, address)
                words = say(address.language, "address_orphaned", id=address.id)
                _tell(exchange.batch, address, words)
                exchange.tell("address_orphaned", id=address.id)

    async def move(self, batch: Batch, old: str, new: str) -> None:
        for address in await addresses.of_chat(self.store, old):
            addresses.save(batch, address.model_copy(update={"chat": new}))

    async def _command(self, exchange: Exchange) -> None:
        word = exchange.incoming.text.lower()
        here = await addresses.of_chat(self.store, exchange.chat.key)
        if not word:
            blocks = await firing(self.store, exchange)
            if not here and exchange.person.operates:
                blocks.append(Text(exchange.words("usage_alerts"), "italic"))
            exchange.show(*blocks, buttons=_buttons(exchange, here))
            return
        exchange.require(word in ("new", "新建"), "usage_alerts")
        exchange.require(bool(self.settings.alert_listen or self.settings.alert_url), "alerts_not_set")
        exchange.require(exchange.person.operates, "needs_operator")
        if len(here) >= MAX_ADDRESSES:
            raise Declined(exchange.words("addresses_full", limit=MAX_ADDRESSES))
        address = Address(
            id=secrets.token_hex(ID_CHARS // 2),
            chat=exchange.chat.key,
            creator=exchange.person.id,
            language=exchange.incoming.language,
        )
        addresses.save(exchange.batch, address)
        exchange.batch.wake(address.job)
        exchange.audit("addressed", address.id)

    async def _issue(self, lease: Lease) -> None:
        """The token goes past the outbox, which would put it on Redis's disk."""
        address = await addresses.find(self.store, lease.subject)
        if not address:
            return
        token = address.id + secrets.token_hex(16)
        batch = Batch()
        addresses.save(batch, address.model_copy(update={"digest": _digest(token)}))
        await lease.write(batch)
        url = f"{public_url(self.settings)}/alerts/{token}"
        blocks = [
            Text(say(address.language, "address_new", id=address.id)),
            Text(url, "code"),
            Text(say(address.language, "address_alertmanager")),
            Text(_RECEIVER.format(url=url), "code"),
            Text(say(address.language, "address_others")),
            Text(f"curl -fsS --retry 5 -d 'Test' {url}", "code"),
        ]
        batch = Batch()
        if not await self.messenger.whisper(address.creator, blocks):
            addresses.delete(batch, address)
            _tell(batch, address, say(address.language, "address_undelivered"))
        elif is_group(address.chat):
            _tell(batch, address, say(address.language, "address_sent", id=address.id))
        await lease.write(batch, release=True)

    async def _change(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        verb = exchange.incoming.verb
        here = await addresses.of_chat(self.store, exchange.chat.key)
        address = next((each for each in here if each.id == exchange.incoming.text), None)
        if not address:
            raise Declined(exchange.words("already_gone"))
        if verb == "unaddress":
            _revoke(exchange.batch, address)
            here.remove(address)
            exchange.audit("unaddress", address.id)
        else:
            address.investigates = verb == "alerts_on"
            addresses.expect_unrevoked(exchange.batch, address)
            addresses.save(exchange.batch, address)
            exchange.audit("alerts_on" if address.investigates else "alerts_off", address.id)
        exchange.replace(Text(f"{exchange.words(_DONE[verb])}: {address.id}"), buttons=_buttons(exchange, here))


def public_url(settings: Settings) -> str:
    """Of the port that takes alerts."""
    if settings.alert_url:
        return settings.alert_url.rstrip("/")
    host, port = settings.alert_listen or ("", 0)
    if host in ("", "0.0.0.0", "::"):
        host = settings.host_name
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}"


def _buttons(exchange: Exchange, here: list[Address]) -> list[list[Button]]:
    rows = []
    for address in here:
        if address.investigates:
            switch = Button(exchange.words("alerts_off", id=address.id), f"alerts_off:{address.id}")
        else:
            switch = Button(exchange.words("alerts_on", id=address.id), f"alerts_on:{address.id}")
        rows.append([switch, Button(exchange.words("unaddress", id=address.id), f"unaddress:{address.id}")])
    return rows


def _revoke(batch: Batch, address: Address) -> None:
    addresses.delete(batch, address)
    alerts.withdraw(batch, address.source, say(address.language, "address_revoked"))


def _tell(batch: Batch, address: Address, words: str) -> None:
    outbox.send(batch, address.chat, Post(blocks=[Text(words)]))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
