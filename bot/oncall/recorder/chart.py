"""Hosts' levels as a picture. Each point is the peak of its slot, and a slot with no sample is a gap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.tools import ToolError
from bot.data.charts.drawing import Chart, draw
from bot.display.blocks import Table
from bot.display.texts import say
from bot.oncall.recorder.past import Archive, HostPast
from bot.sandbox.launcher import Launcher
from bot.store.samples import Period

MAX_SLOTS = 240
MAX_HOSTS = 8


@dataclass(frozen=True)
class HistoryChart:
    archive: Archive
    launcher: Launcher
    zone: ZoneInfo

    async def draw(self, pasts: Sequence[HostPast], language: str) -> Chart:
        """Raises ToolError."""
        recorded = [past for past in pasts if len(past.periods) > 1]
        if not recorded:
            raise ToolError("no chart was sent, since too little of this span was recorded.")
        title = ", ".join(past.host for past in recorded[:MAX_HOSTS])
        if len(recorded) > MAX_HOSTS:
            title += f" ({MAX_HOSTS}/{len(recorded)})"
        table = self.table(recorded[:MAX_HOSTS], language)
        return await draw(self.launcher, table, "line", title=title, language=language)

    def table(self, pasts: Sequence[HostPast], language: str) -> Table:
        start = min(past.periods[0].start for past in pasts)
        end = max(past.periods[-1].end for past in pasts)
        resolution = max(map(self.archive.resolution, pasts))
        slot = math.ceil(resolution) * max(1, math.ceil((end - start) / MAX_SLOTS / resolution))
        rows: list[list[str | None]] = []
        for past in pasts:
            slots: dict[int, list[Period]] = {}
            for period in past.periods:
                slots.setdefault(int(period.start // slot), []).append(period)
            for number in range(int(start // slot), int(end // slot) + 1):
                when = datetime.fromtimestamp(number * slot, self.zone).isoformat()
                peaks = [_peak(slots.get(number, []), kind) for kind in ("cpu", "memory", "space")]
                rows.append([when, past.host, *peaks] if len(pasts) > 1 else [when, *peaks])
        measures = [say(language, "history_cpu"), say(language, "history_memory"), say(language, "history_disk")]
        if len(pasts) > 1:
            return Table([say(language, "history_time"), "host", *measures], rows)
        return Table([say(language, "history_time"), *measures], rows)


def _peak(periods: list[Period], kind: str) -> str | None:
    peaks = [each.peak for period in periods for level, each in period.levels.items() if level.split()[0] == kind]
    return str(max(peaks)) if peaks else None
