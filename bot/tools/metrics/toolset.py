"""query_metrics: the past, from Prometheus or a server like it."""

import asyncio
import difflib
import math
import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.tools import Context, Result, Tool, ToolError, tool_of
from bot.agent.toolset import Finding, Toolset
from bot.data.charts.drawing import draw
from bot.display.blocks import Table, clip
from bot.display.texts import say
from bot.sandbox.launcher import Launcher
from bot.tools.metrics.client import Prometheus, Series
from bot.tools.metrics.summary import MAX_SERIES, most_telling, summary

POINTS, MIN_STEP, COARSE_STEP = 1440, 15, 600  # a day is read minute by minute
MAX_NAMES, MAX_DRAWN = 60, 8
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Metrics(Toolset):
    title = "Metrics"

    def __init__(self, url: str, seconds: float, launcher: Launcher, zone: ZoneInfo) -> None:
        self._server, self._launcher, self._zone = Prometheus(url, seconds), launcher, zone
        self._tool, self.secrets = tool_of(self.query_metrics), self._server.secrets

    def tools(self, context: Context) -> list[Tool]:
        return [self._tool] if context.person.operates else []

    def example(self, context: Context) -> str:
        return "example_metrics" if context.person.operates else ""

    async def check(self) -> list[Finding]:
        return [("ok", f"{len(await self._server.names(time.time() - 3600))} metric names")]

    async def query_metrics(
        self,
        context: Context,
        query: str | None = None,
        search: str | None = None,
        start: str | None = None,
        end: str | None = None,
        chart: bool = False,
    ) -> Result:
        """Read Prometheus, also for the past. `search` finds metric names by words. `query` is PromQL, now or from
        `start` to `end` (-6h, or local ISO time). `chart` sends the person a picture."""
        now = int(time.time()) + 1  # whole seconds, so that times can be compared
        last = min(self._moment(end, now), now) if end else now
        first = self._moment(start, now) if start else last - 3600 if chart else last
        if first > last:
            raise ToolError(f"start must be in the past, and before end. It is now {self._clock(now)}.")
        if not query:
            return Result(await asyncio.to_thread(_matches, search or "", await self._server.names(first - 86400)))
        step = max(MIN_STEP, math.ceil((last - first) / POINTS)) if first < last else 0
        times = {"start": last - (last - first) // step * step, "end": last, "step": step} if step else {"time": last}
        found, partial = await self._server.query(query, **times)
        notices = [say(context.language, "metrics_partial")] * partial
        if not found:
            return Result(await self._why_empty(query, first), table=Table([], []), notice="".join(notices))
        found = most_telling(found)
        if len(found) > MAX_SERIES:
            notices.append(say(context.language, "metrics_cut", shown=MAX_SERIES, all=len(found)))
        span = f"every {step} s from {self._clock(first)} to" if step else "at"
        lines = [f"{len(found)} series {span} {self._clock(last)}:", *summary(found, self._clock, step, last)]
        if step > COARSE_STEP and "_over_time" not in query:
            lines.append(f"A shorter spike may be missed. To keep it, ask for max_over_time((…)[{step}s:1m]).")
            notices.append(say(context.language, "metrics_coarse", minutes=round(step / 60)))
        files = []
        if chart:
            title = clip(query, 70) + (f" ({MAX_DRAWN} / {len(found)})" if len(found) > MAX_DRAWN else "")
            table = self._rows(found[:MAX_DRAWN], step)
            files = [(await draw(self._launcher, table, "line", title=title, language=context.language)).picture]
            lines.append(f"Sent a chart of the first {len(found[:MAX_DRAWN])} series.")
        latest = Table(["series", "value"], [[each.name, f"{each.points[-1][1]:.15g}"] for each in found])
        return Result("\n".join(lines), files, latest, notice="\n".join(notices))

    async def _why_empty(self, query: str, first: float) -> str:
        names = await self._server.names(first - 86400)
        bare = re.sub(r'"[^"]*"|\{[^}]*\}|\[[^\]]*\]|\b(by|without|on|ignoring)\s*\([^)]*\)', " ", query)
        lines = ["No series matched, which is not the same as zero."]
        for word in list(dict.fromkeys(re.findall(r"\b[a-zA-Z_][\w:]*\b(?!\s*\()", bare)))[:3]:
            if word in names:
                some, _ = await self._server.query(f"topk(5, last_over_time({word}[1h]))", time=first)
                examples = " ".join(clip(each.name, 200) for each in some) or "none at that time"
                lines.append(f"{word} exists. Check labels, condition and time. Some of its series: {examples}")
            elif word not in ("and", "or", "unless", "offset", "bool", "sum", "avg", "min", "max", "count"):
                lines.append(await asyncio.to_thread(_matches, word, names))
        return "\n".join(lines)

    def _rows(self, found: list[Series], step: int) -> Table:
        """Each series is named by the labels that set it apart."""
        shared = set.intersection(*(set(each.labels.items()) for each in found))
        names = [" ".join(v for k, v in sorted(each.labels.items()) if (k, v) not in shared) for each in found]
        if not all(names) or len(set(names)) < len(names):
            names = [each.name for each in found]
        columns = [dict(each.points) for each in found]
        times = {at for column in columns for at in column}
        times |= {at + step for at in sorted(times)[:-1]}  # an empty row breaks the line at a gap
        rows: list[list[str | None]] = []
        for at in sorted(times):
            when = datetime.fromtimestamp(at, self._zone).isoformat(timespec="seconds")
            rows += ([when, name, str(column.get(at, "")) or None] for name, column in zip(names, columns, strict=True))
        return Table(["time", "series", "value"], rows)

    def _moment(self, text: str, now: float) -> float:
        text = text.strip()
        if re.fullmatch(r"(now)? ?-? ?(\d{1,9}(\.\d+)?[smhdw])*( ago)?", text):
            return max(0, now - sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+)([smhdw])", text)))
        try:
            moment = datetime.fromisoformat(text)
            return max(0, moment.replace(tzinfo=moment.tzinfo or self._zone).timestamp())
        except ValueError:
            raise ToolError(f"{clip(text, 40)!r} is not a time. Write -6h, now or 2026-05-01T09:30.") from None

    def _clock(self, at: float) -> str:
        return f"{datetime.fromtimestamp(at, self._zone):%m-%d %H:%M}"


def _matches(search: str, names: list[str]) -> str:
    words = re.findall(r"[^\W_]+", search[:200].lower())
    found = sorted((name for name in names if all(word in name.lower() for word in words)), key=len)
    if found:
        more = f" (and {len(found) - MAX_NAMES} more; add a word)" if len(found) > MAX_NAMES else ""
        return f"Metrics like {clip(search, 200)!r}: {' '.join(sorted(found[:MAX_NAMES]))}{more}"
    near = difflib.get_close_matches(search[:200], names, 10) or [n for n in names if any(w in n for w in words)][:20]
    return f"No metric is named like {clip(search, 200)!r}. Nearest: {' '.join(near) or 'none'}"
