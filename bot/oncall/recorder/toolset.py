"""The host_history tool, and the map of the hosts in the prompt."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.spans import read_span
from bot.agent.tools import Context, Place, Result, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.display.texts import say
from bot.hosts.fleet import Fleet
from bot.hosts.several import some
from bot.oncall.recorder.chart import HistoryChart
from bot.oncall.recorder.host_map import map_text
from bot.oncall.recorder.past import ASK_SECONDS, Archive, HostPast
from bot.oncall.recorder.scribe import longest_pause
from bot.oncall.recorder.story import Narrator, Story

ONE_HOST_CHARS = 5000
ALL_HOSTS_CHARS = 9000
BRIEF_CHARS = 4500
BRIEF_SECONDS = 5
MAX_TOLD = 6  # hosts in full; of the others, their main line


class HostHistory(Toolset):
    def __init__(self, fleet: Fleet, archive: Archive, chart: HistoryChart, zone: ZoneInfo) -> None:
        self._fleet = fleet
        self._archive = archive
        self._chart = chart
        self._zone = zone
        self._tool = tool_of(self.host_history).without("brief").without("peers")

    def tools(self, context: Context) -> Sequence[Tool]:
        return [self._fleet.offer(self._tool)] if context.person.operates else []

    async def prompt(self, context: Context) -> str:
        if not context.person.operates or not self._archive.every:
            return ""
        return map_text(await self._archive.recordings.maps([host.name for host in self._fleet.select("all")]))

    async def host_history(
        self,
        context: Context,
        host: str | None = None,
        start: str | None = None,
        end: str | None = None,
        chart: bool = False,
        brief: bool = False,  # for a briefing, which has less time and room
        peers: str = "",  # and gives the main lines of these hosts
    ) -> Result:
        """What happened on a host, even one that is down: unusual CPU, memory, disk or network and the processes
        behind it, and changes to configuration, releases, packages and units, logins and sudo. start, end: -6h or
        2026-05-01T03:00; by default the last hour."""
        span = read_span(start, end, self._zone)
        hosts = self._fleet.select(host)
        seconds = BRIEF_SECONDS if brief else ASK_SECONDS
        others = [each for each in self._fleet.select(peers) if each not in hosts] if peers else []
        pasts, pasts_of_peers = await asyncio.gather(
            asyncio.gather(*(self._archive.whole(each, span, len(hosts), seconds) for each in hosts)),
            asyncio.gather(*(self._archive.whole(each, span, len(others), seconds) for each in others)),
        )
        result = await asyncio.to_thread(self._told, pasts, pasts_of_peers, context.language, brief)
        if not chart:
            return result
        try:
            drawn = await self._chart.draw(pasts, context.language)
        except ToolError as error:
            notice = f"{result.notice} {say(context.language, 'history_no_chart')}".strip()
            return replace(result, text=f"{result.text}\nAlso, {error}", notice=notice)
        return replace(result, text=f"{result.text}\nA chart was sent.", files=[drawn.picture])

    def _told(self, pasts: Sequence[HostPast], peers: Sequence[HostPast], language: str, brief: bool) -> Result:
        shared_room = BRIEF_CHARS if brief else ALL_HOSTS_CHARS
        room = min(ONE_HOST_CHARS, shared_room // min(len(pasts), MAX_TOLD))
        pause = longest_pause(self._archive.every)
        stories = {past.host: Narrator(past, self._zone, pause, brief).story(room) for past in pasts}
        of_peers = [_in_brief(past.host, Narrator(past, self._zone, pause).story(room)) for past in peers]
        if of_peers:
            of_peers.insert(0, "== Other hosts, by their main lines ==")
        start = datetime.fromtimestamp(pasts[0].span.start, self._zone)
        end = datetime.fromtimestamp(pasts[0].span.end, self._zone)
        heading = f"From {start:%Y-%m-%d %H:%M:%S} to {end:%Y-%m-%d %H:%M:%S}, {self._zone}."
        unrecorded = [past.host for past in pasts if not past.periods]
        return Result(
            "\n".join([heading, *_sections(stories), *of_peers]),
            places=[Place(name, text=story.text, summary=story.summary) for name, story in stories.items()],
            notice=say(language, "history_unrecorded", hosts=some(unrecorded)) if unrecorded else "",
        )


def _in_brief(host: str, story: Story) -> str:
    if story.is_quiet:
        return f"{host}: nothing departed or changed."
    main = story.summary or story.text.partition("\n")[0]
    return f"{host}: " + main.replace("\n", "\n  ")


def _sections(stories: dict[str, Story]) -> list[str]:
    """Of many hosts, those where most happened are told in full."""
    ranked = sorted(stories, key=lambda name: (stories[name].is_quiet, -stories[name].summary.count("\n")))
    sections = [f"== {name} ==\n{stories[name].text}" for name in ranked[:MAX_TOLD]]
    quiet = [name for name in ranked[MAX_TOLD:] if stories[name].is_quiet]
    others = [name for name in ranked[MAX_TOLD:] if not stories[name].is_quiet]
    if others:
        sections.append("== Other hosts, each by its main line. Ask for one to see the rest ==")
    for name in others[:10]:
        main_line = (stories[name].summary or stories[name].text).partition("\n")[0]
        sections.append(f"{name}: {main_line}")
    if others[10:]:
        sections.append(f"Not told: {some(others[10:], 30)}.")
    if quiet:
        sections.append(f"Nothing departed or changed on {some(quiet, 30)}.")
    return sections
