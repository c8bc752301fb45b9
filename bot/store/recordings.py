"""Each host's past in Redis: samples, thinned samples and changes, each a series with a limit of age and of size."""

import asyncio
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from bot.store.connection import DAY, Batch, Store, pairs
from bot.store.samples import Change, HostMap, HostState, Period, Sample

T = TypeVar("T")

KEEP_SECONDS = 30 * DAY
ENTRY_OVERHEAD = 130  # bytes that Redis spends on an entry of a sorted set
STOCK_BYTES = 60_000  # for each of its parts, packed
INLINE_ENTRIES = 20  # more than these are unpacked in a thread
# zlib starts from these words, which a value as short as a sample would otherwise have to spell out. They are part of
# the stored format: with one byte changed, nothing that was stored could be read.
_USUAL_WORDS = (
    b'{"start":,"end":,"samples":30,"levels":{"cpu":{"mean":,"peak":,"at":,"who":"},"space /":{"inodes /":{"troubles":'
    b'"kind":"file","subject":"/etc/","before":"","after":"","lines":["- ","+ "],"since":/usr/local/bin/ /var/lib/ '
    b'{"at":,"boot_id":"","uptime":,"cores":,"cpu":,"iowait":0.0,"steal":0.0,"load":,"memory_total":,"memory":,"swap":'
    b',"cpu_pressure":,"memory_pressure":0.0,"io_pressure":0.0,"disk_read":0.0,"disk_write":,"disk_busy":,"net_in":'
    b',"net_out":,"conntrack":0.0,"oom_kills":0,"filesystems":[{"mount":"/","used":,"free":,"inodes_used":'
    b',"inodes_free":},{"mount":"/dev/shm"},{"mount":"/run"}],"processes":[{"pid":,"name":"python3","line":"/usr/sbin/'
    b' /usr/lib/systemd/ /usr/bin/python","user":"root","unit":".service","cpu":,"memory":,"io":0.0},{"pid":}],'
    b'"ports":[22,80,443],"unseen":["containers","descriptors","files","logins","process_io","sudo","units"]}'
)


@dataclass(frozen=True)
class _Series(Generic[T]):
    name: str
    shape: TypeAdapter[T]
    seconds: int
    room: int  # bytes

    def key(self, host: str) -> str:
        return f"recording:{host}:{self.name}"


# With the stock and the state, these come to under 6 MB.
_SAMPLES = _Series("samples", TypeAdapter(Sample), 2 * DAY, 3_550_000)
_PERIODS = _Series("periods", TypeAdapter(Period), KEEP_SECONDS, 1_350_000)
_CHANGES = _Series("changes", TypeAdapter(Change), KEEP_SECONDS, 550_000)
_STATE = TypeAdapter(HostState)
_PART = TypeAdapter(dict[str, str])


class Recordings:
    """Reads them. Spans include both ends, and lists are in order of time."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def state(self, host: str) -> HostState:
        return (await self.states([host]))[host]

    async def states(self, hosts: Sequence[str]) -> dict[str, HostState]:
        stored = await self._store.read(*(("GET", _state_key(host)) for host in hosts))
        found = [packed for packed in stored if packed]
        states = iter(await _unpack_all(_STATE, found))
        return {host: next(states) if packed else HostState() for host, packed in zip(hosts, stored, strict=True)}

    async def samples(self, host: str, start: float, end: float) -> list[Sample]:
        return await self._between(_SAMPLES, host, start, end)

    async def latest_samples(self, host: str, count: int, before: float = float("inf")) -> list[Sample]:
        stored = await self._store.get("ZREVRANGEBYSCORE", _SAMPLES.key(host), f"({before}", 0, "LIMIT", 0, count)
        return await _unpack_all(_SAMPLES.shape, stored[::-1])

    async def count_samples(self, host: str, start: float, end: float) -> int:
        return int(await self._store.get("ZCOUNT", _SAMPLES.key(host), start, end))

    async def periods(self, host: str, start: float, end: float) -> list[Period]:
        """Those that start in the span. The one that is still filling is in the host's state."""
        return await self._between(_PERIODS, host, start, end)

    async def changes(self, host: str, start: float, end: float = float("inf")) -> list[Change]:
        return await self._between(_CHANGES, host, start, end)

    async def stock(self, host: str, part: str) -> dict[str, str] | None:
        """What the host had at its last survey, such as each package's version. None before the first."""
        stored = await self._store.get("HGET", _stock_key(host), part)
        if not stored:
            return None
        return _unpack(_PART, stored)

    async def maps(self, hosts: Sequence[str]) -> dict[str, HostMap]:
        stored = await self._store.read(*(("GET", _map_key(host)) for host in hosts))
        return {host: HostMap.model_validate_json(raw) for host, raw in zip(hosts, stored, strict=True) if raw}

    async def trim(self, host: str) -> None:
        for series in (_SAMPLES, _PERIODS, _CHANGES):
            await self._trim(series, host, share=1)

    async def shed(self, host: str) -> None:
        """Makes room for other data: the oldest quarter of the samples goes, or with none left, of what remains."""
        for series in (_SAMPLES, _PERIODS, _CHANGES):
            if await self._trim(series, host, share=0.75):
                return

    async def _trim(self, series: _Series[Any], host: str, share: float) -> int:
        oldest = time.time() - series.seconds
        limits = (oldest, series.room, share, ENTRY_OVERHEAD)
        return int(await self._store.script("trim", series.key(host), _sizes_key(host), *limits))

    async def _between(self, series: _Series[T], host: str, start: float, end: float) -> list[T]:
        return await _unpack_all(series.shape, await self._store.get("ZRANGEBYSCORE", series.key(host), start, end))


def put_state(batch: Batch, host: str, state: HostState, replacing: HostState) -> None:
    """The batch fails if another process has recorded the host meanwhile."""
    marker = f"recording:{host}:round"
    batch.expect(repr(replacing.at) if replacing.at else None, "GET", marker)
    batch.add("SET", marker, repr(state.at), "EX", KEEP_SECONDS)
    batch.add("SET", _state_key(host), _pack(_STATE, state), "EX", KEEP_SECONDS)
    for key in (_stock_key(host), _map_key(host), _sizes_key(host)):
        batch.add("EXPIRE", key, KEEP_SECONDS)


def add_sample(batch: Batch, host: str, sample: Sample) -> None:
    _add(batch, _SAMPLES, host, sample.at, sample)


def add_period(batch: Batch, host: str, period: Period) -> None:
    _add(batch, _PERIODS, host, period.start, period)


def add_changes(batch: Batch, host: str, changes: Sequence[Change]) -> None:
    distinct = {change.model_dump_json(): change for change in changes}  # a set holds each once, and so must its size
    for change in distinct.values():
        _add(batch, _CHANGES, host, change.at, change)


def put_stock(batch: Batch, host: str, part: str, items: dict[str, str]) -> bool:
    """False if it is too large to keep."""
    packed = _pack(_PART, items)
    if len(packed) > STOCK_BYTES:
        batch.add("HDEL", _stock_key(host), part)
        return False
    batch.add("HSET", _stock_key(host), part, packed)
    return True


def put_map(batch: Batch, host: str, host_map: HostMap) -> None:
    batch.add("SET", _map_key(host), host_map.model_dump_json(exclude_defaults=True), "EX", KEEP_SECONDS)


@dataclass(frozen=True)
class Presence:
    """A process that records, and the hosts that it can reach."""

    until: float
    hosts: list[str]


_PRESENCE = TypeAdapter(Presence)


async def attend(store: Store, process: str, hosts: Sequence[str], seconds: float) -> dict[str, Presence]:
    """Says that this process records for so long, and returns all that do. Redis's clock is the one they share."""
    whole_seconds, _ = await store.patiently(store.redis.time)
    await store.write(("HSET", "recorders", process, _PRESENCE.dump_json(Presence(whole_seconds + seconds, [*hosts]))))
    stored = pairs(await store.get("HGETALL", "recorders"))
    present = {}
    for name, raw in stored.items():
        presence = _PRESENCE.validate_json(raw)
        if presence.until >= whole_seconds:
            present[name] = presence
        else:
            await leave(store, name)
    return present


async def leave(store: Store, process: str) -> None:
    await store.write(("HDEL", "recorders", process))


def _add(batch: Batch, series: _Series[T], host: str, at: float, value: T) -> None:
    packed = _pack(series.shape, value)
    size = len(packed) + len(packed) // 4 + ENTRY_OVERHEAD  # the allocator rounds up; trim.lua counts in the same way
    batch.add("ZADD", series.key(host), at, packed)
    batch.add("EXPIRE", series.key(host), series.seconds)
    batch.add("HINCRBY", _sizes_key(host), series.key(host), size)


def _pack(shape: TypeAdapter[T], value: T) -> bytes:
    packer = zlib.compressobj(zdict=_USUAL_WORDS)
    return packer.compress(shape.dump_json(value, exclude_defaults=True)) + packer.flush()


def _unpack(shape: TypeAdapter[T], packed: bytes) -> T:
    return shape.validate_json(zlib.decompressobj(zdict=_USUAL_WORDS).decompress(packed))


async def _unpack_all(shape: TypeAdapter[T], stored: Sequence[bytes]) -> list[T]:
    def unpack() -> list[T]:
        return [_unpack(shape, packed) for packed in stored]

    if len(stored) <= INLINE_ENTRIES:
        return unpack()
    return await asyncio.to_thread(unpack)


def _state_key(host: str) -> str:
    return f"recording:{host}:state"


def _stock_key(host: str) -> str:
    return f"recording:{host}:stock"


def _map_key(host: str) -> str:
    return f"recording:{host}:map"


def _sizes_key(host: str) -> str:
    return f"recording:{host}:sizes"
