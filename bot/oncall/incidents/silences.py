"""/silence. One that is set in a group holds for that group, and one that is set in private for every chat."""

import hashlib
import re
import time
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot.agent.tools import ToolError
from bot.chat.exchange import Declined, Exchange, reply
from bot.chat.feature import Feature
from bot.display.blocks import Text, clip
from bot.hosts.fleet import Fleet
from bot.oncall.incidents.grouping import bare_host
from bot.oncall.incidents.wording import clock
from bot.store import alerts, duty, incidents, outbox
from bot.store.chats import address, is_group
from bot.store.connection import DAY, Batch, Store
from bot.store.duty import Silence
from bot.store.outbox import Button, Post

MAX_SILENCES = 100
MAX_DAYS = 30
MAX_WHAT_CHARS = 200
_UNITS = {
    1: "s sec secs second seconds 秒 秒钟",
    60: "m min mins minute minutes 分 分钟",
    3600: "h hr hrs hour hours 时 小时 个小时",
    DAY: "d day days 天",
    7 * DAY: "w week weeks 周",
}
_SECONDS = {word: seconds for seconds, words in _UNITS.items() for word in words.split()}
_AMOUNT = rf"(\d{{1,6}}(?:\.\d{{1,3}})?) ?({'|'.join(sorted(_SECONDS, key=len, reverse=True))})"
_REQUEST = re.compile(rf"(?P<what>.+?)(?: for)? (?P<duration>(?:{_AMOUNT} ?){{1,3}})", re.IGNORECASE)


@dataclass(frozen=True)
class SilenceRequest:
    what: str
    seconds: float


def read_request(text: str) -> SilenceRequest | None:
    """From "web1 2h", "@db 1h 30m" or "Disk full 30 分钟"."""
    text = " ".join(text.split())
    what, _, last = text.rpartition(" ")
    found = _REQUEST.fullmatch(f"{what} {unicodedata.normalize('NFKC', last)}"[: MAX_WHAT_CHARS + 40])
    if not found or len(text) > MAX_WHAT_CHARS:
        return None
    amounts = re.findall(_AMOUNT, found["duration"].lower())
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in amounts)
    what = found["what"].lstrip("@＠").strip("\"'“”「」")
    return SilenceRequest(what, seconds) if what else None


@dataclass
class Silences(Feature):
    store: Store
    fleet: Fleet
    zone: ZoneInfo

    def __post_init__(self) -> None:
        self.commands = {"silence": self._command}
        self.taps = {"unsilence": self._end}

    async def move(self, batch: Batch, old: str, new: str) -> None:
        for silence in await duty.silences(self.store):
            if silence.scope == int(old):
                duty.save_silence(batch, silence.model_copy(update={"scope": int(new)}))

    async def begin(
        self, exchange: Exchange, silence: Silence, notes: Sequence[str] = (), buttons: Sequence[Button] = ()
    ) -> None:
        stored = await duty.silences(self.store)
        over = [each for each in stored if each.until <= time.time()]
        if len(stored) - len(over) >= MAX_SILENCES and all(each.id != silence.id for each in stored):
            raise Declined(exchange.words("silences_full", limit=MAX_SILENCES))
        for each in over:
            duty.delete_silence(exchange.batch, each)
        duty.save_silence(exchange.batch, silence)
        await self._wake_chats(exchange.batch)
        until = clock(silence.until, self.zone)
        exchange.audit("muted", f"{silence.what} → {until.words}")
        words = exchange.words("silenced", name=silence.by, what=silence.what, until=until.words)
        end = Button(exchange.words("unsilence_now"), f"unsilence:{silence.id}")
        post = Post(blocks=[Text("\n".join([words, *notes]), marks=(until,))], buttons=[[*buttons, end]], silent=True)
        post.reply_to = exchange.incoming.message
        outbox.send(exchange.batch, exchange.chat.key, post)

    async def _command(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        if not exchange.incoming.text.strip():
            await self._list(exchange)
            return
        request = read_request(exchange.incoming.text)
        if not request or not 0 < request.seconds <= MAX_DAYS * DAY:
            raise Declined(exchange.words("usage_silence", days=MAX_DAYS))
        scope = _scope(exchange)
        silence = Silence(
            id=hashlib.sha256(f"{scope} {request.what.casefold()}".encode()).hexdigest()[:16],
            what=request.what,
            hosts=self._hosts(request.what),
            scope=scope,
            until=time.time() + request.seconds,
            by=exchange.person.name or str(exchange.person.id),
        )
        notes = [exchange.words("silence_here" if scope else "silence_everywhere")]
        if len(silence.hosts) > 1:
            notes.append(exchange.words("silence_hosts", hosts=clip(", ".join(silence.hosts), 300)))
        elif not silence.hosts and not await self._names_an_alert(exchange, request.what):
            notes.append(exchange.words("silence_unknown", what=request.what))
        await self.begin(exchange, silence, notes)

    async def _list(self, exchange: Exchange) -> None:
        blocks = []
        buttons = []
        for silence in await self._visible(exchange):
            until = clock(silence.until, self.zone)
            words = exchange.words("silence_line", name=silence.by, what=silence.what, until=until.words)
            blocks.append(Text(words, marks=(until,)))
            label = exchange.words("unsilence", what=clip(silence.what, 30))
            buttons.append([Button(label, f"unsilence:{silence.id}")])
        if not blocks:
            blocks = [Text(exchange.words("no_silences")), Text(exchange.words("usage_silence", days=MAX_DAYS))]
        exchange.show(*blocks, buttons=buttons)

    async def _end(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        silence = next((each for each in await duty.silences(self.store) if each.id == exchange.incoming.text), None)
        if not silence or silence.until <= time.time():
            raise Declined(exchange.words("already_gone"))
        duty.delete_silence(exchange.batch, silence)
        await self._wake_chats(exchange.batch)
        exchange.audit("unmuted", silence.what)
        words = exchange.words("unsilenced", name=exchange.person.name, what=silence.what)
        reply(exchange.batch, exchange.incoming, Text(words))

    async def _visible(self, exchange: Exchange) -> list[Silence]:
        scope = _scope(exchange)
        current = [silence for silence in await duty.silences(self.store) if silence.until > time.time()]
        return [silence for silence in current if not scope or silence.scope in (0, scope)]

    def _hosts(self, what: str) -> list[str]:
        """Those that the bot knows by this name, address or group; or the one in a label such as web1:9100."""
        try:
            return [host.name.lower() for host in self.fleet.select(what)] if re.search(r"\w", what) else []
        except ToolError:
            known = self.fleet.name_of(what)
            if known:
                return [known.lower()]
            return [bare_host(what)] if ":" in what and " " not in what else []

    async def _names_an_alert(self, exchange: Exchange, what: str) -> bool:
        live = await incidents.live(self.store, [exchange.chat.key])
        members = [member for incident in live for member in incident.members.values()]
        return any(what.casefold() in (member.alert.name.casefold(), *member.hosts) for member in members)

    async def _wake_chats(self, batch: Batch) -> None:
        for chat in await alerts.alerted_chats(self.store):
            batch.wake(alerts.job_of(chat))


def _scope(exchange: Exchange) -> int:
    return address(exchange.chat.key)[0] if is_group(exchange.chat.key) else 0
