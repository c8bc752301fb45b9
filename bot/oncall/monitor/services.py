"""The job that checks PROBE_TARGETS and the databases, through the toolbox, as often as hosts are sampled."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from bot.agent.tools import Place, ToolError
from bot.assistant.assistant import direct_call
from bot.chat.feature import Feature
from bot.oncall.incidents.grouping import bare_host
from bot.oncall.monitor.database_facts import Record, read_facts
from bot.oncall.monitor.examiner import CHECKER, Examiner, Looks, look, retire
from bot.oncall.monitor.on_targets import Probed
from bot.oncall.monitor.places import Places
from bot.oncall.monitor.standard import OF_DATABASE, OF_SERVER, OF_TARGET
from bot.store import monitoring
from bot.store.connection import Batch, Store
from bot.store.monitoring import CheckedPlace, Subscription
from bot.store.recordings import Recordings
from bot.store.work import Lease

log = logging.getLogger(__name__)

USUAL_SECONDS = 60  # between rounds, when the recorder is off
AT_ONCE = 8
GONE_ROUNDS = 3  # another of the bot's processes may have a place that this one lacks
_LOOPBACK = "localhost", "127.0.0.1", "::1"


@dataclass
class ServiceChecks(Feature):
    store: Store
    places: Places
    examiner: Examiner
    every: float

    def __post_init__(self) -> None:
        self.jobs = {"monitor": self._run}

    async def _run(self, lease: Lease) -> None:
        began = time.time()
        if not await monitoring.subscriptions(self.store):
            return
        if listeners := await self.examiner.listeners():
            slots = asyncio.Semaphore(AT_ONCE)
            services = [*self.places.of_kind("database"), *self.places.of_kind("target")]
            await asyncio.gather(*(self._check(lease, slots, place) for place in services))
        batch = Batch()
        await self._retire_the_gone(batch, listeners)
        batch.wake_at(lease.job, began + self.every)
        await lease.write(batch, release=True)

    async def _check(self, lease: Lease, slots: asyncio.Semaphore, place: CheckedPlace) -> None:
        """Each has its own write, so that one that hangs delays no other's alert."""
        try:
            async with slots:
                looks = await (self._probe(place) if place.kind == "target" else self._query(place))
            host = self._host_of(place)
            if await self._is_covered(host):
                looks = {}
            batch = Batch()
            await self.examiner.examine(batch, await self.examiner.listeners(), place, looks, host)
        except Exception:  # the others must go on
            log.exception("The standard checks of %s failed", place.name)
            return
        await lease.write(batch)

    async def _probe(self, place: CheckedPlace) -> Looks:
        call = direct_call("probe", target=self.places.targets[place.name])
        try:
            (answer,) = (await self.examiner.toolbox.run(call, CHECKER)).places
        except ToolError as error:
            answer = Place(place.name, error=str(error))
        return look(OF_TARGET, Probed(answer, time.time()))

    async def _query(self, place: CheckedPlace) -> Looks:
        facts = await read_facts(self.places.databases[place.name].engine, partial(self._ask, place.name))
        if facts.fault:
            return look(OF_DATABASE, facts)
        return look([*OF_DATABASE, *OF_SERVER], facts)

    async def _ask(self, database: str, sql: str) -> list[Record]:
        result = await self.examiner.toolbox.run(direct_call("query_db", sql=sql, database=database), CHECKER)
        assert result.table
        columns = result.table.columns
        return [{name: cell or "" for name, cell in zip(columns, row, strict=True)} for row in result.table.rows]

    def _host_of(self, place: CheckedPlace) -> str:
        """The enrolled host that it runs on, if its address shows that."""
        if place.kind == "target":
            address = bare_host(self.places.targets[place.name].partition("?")[0])
        else:
            address = self.places.databases[place.name].options.get("host", "")
        if not address or address in _LOOPBACK:
            return ""
        return self.places.fleet.name_of(address) or ""

    async def _is_covered(self, host: str) -> bool:
        """By the alert that its host is down, which has come or is about to."""
        if not host or not await monitoring.reports_outages(self.store, host):
            return False
        state = await Recordings(self.store).state(host)
        return state.outcome == "unreachable" and time.time() - state.at < GONE_ROUNDS * self.every + 60

    async def _retire_the_gone(self, batch: Batch, listeners: Sequence[Subscription]) -> None:
        present = {place.key for place in self.places.every()}
        for key, memory in (await monitoring.memories(self.store)).items():
            if key not in present and time.time() - memory.at > GONE_ROUNDS * self.every:
                retire(batch, listeners, key, memory)
