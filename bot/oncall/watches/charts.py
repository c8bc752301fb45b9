"""The chart of recent values that follows a numeric watch's alert."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.tools import ToolError
from bot.data.charts.drawing import draw
from bot.display.blocks import Table, Text
from bot.display.texts import say
from bot.oncall.watches.alerts import source_of
from bot.sandbox.launcher import Launcher
from bot.store.alerts import attach
from bot.store.connection import Batch, Store
from bot.store.watches import PlaceMemory, Watch

log = logging.getLogger(__name__)

MIN_VALUES = 5
MAX_PLACES = 8


@dataclass(frozen=True)
class Charts:
    launcher: Launcher
    zone: ZoneInfo

    async def send(self, store: Store, watch: Watch, places: Mapping[str, PlaceMemory]) -> None:
        """Under the alert of the first place. Sends nothing while there are too few values."""
        drawn = dict(list(places.items())[:MAX_PLACES])
        if all(len(known.values) < MIN_VALUES for known in drawn.values()):
            return
        first = next(iter(drawn))
        batch = Batch()
        try:
            table = self._table(watch, drawn)
            chart = await draw(self.launcher, table, "line", title=watch.name, language=watch.language)
        except (ToolError, OSError) as error:
            log.warning("%s has no chart: %s", watch.job, error)
            attach(batch, source_of(watch), first, blocks=[Text(say(watch.language, "watch_no_chart"), "italic")])
        else:
            attach(batch, source_of(watch), first, files=[chart.picture])
        await store.commit(batch)

    def _table(self, watch: Watch, places: Mapping[str, PlaceMemory]) -> Table:
        rows: list[list[str | None]] = []
        for name, known in places.items():
            for at, value in dict(known.values).items():  # of two runs in one second, the later
                rows.append([datetime.fromtimestamp(at, self.zone).isoformat(), name or watch.name, value])
        return Table(["time", "place", "value"], rows)
