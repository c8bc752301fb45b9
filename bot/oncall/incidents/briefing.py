"""What the bot looks up before it asks the model: the recent past and the logs of an incident's hosts."""

import asyncio
import json
import math
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from bot.agent.messages import Call, Output, Step
from bot.display.blocks import Block, Text, clip
from bot.display.texts import say
from bot.hosts.several import some
from bot.oncall.incidents.wording import gravest_first
from bot.store.incidents import Incident, Member

MAX_HOSTS = 6  # with their peers
LOGS_LEAD_SECONDS = 15 * 60  # an alert fires some minutes after its fault began
CHANGES_LEAD_SECONDS = 3 * 3600  # and a change may take hours to tell
LONGEST_SECONDS = 24 * 3600
WAIT_SECONDS = 10  # each tool keeps a shorter deadline of its own
HISTORY_ROOM = 5500  # bytes; each tool aims for less
LOGS_ROOM = 7000
TOOLS = "host_history", "read_logs"
MAIN_CHARS = 1500
CONTAINER_ROOM = 3000
CONTAINER_LABELS = "container", "container_name"


@dataclass(frozen=True)
class Briefing:
    steps: Sequence[Step] = ()
    remarks: Sequence[str] = ()  # for the model


@dataclass(frozen=True)
class _NamedContainer:
    host: str
    name: str


async def gather(
    incident: Incident,
    known_name: Callable[[str], str | None],
    peers_of: Callable[[Sequence[str]], list[str]],
    run: Callable[[Call], Awaitable[Step]],
) -> Briefing:
    """`run` has the investigation's rights. Alerts that name only hosts unknown to the bot get no briefing."""
    members = gravest_first(list(incident.members.values()))
    named = [known_name(host) for member in members for host in member.hosts]
    hosts = list(dict.fromkeys(filter(None, named)))
    if not named:  # the trouble may be anywhere, and a small fleet can be looked at whole
        hosts = peers_of([])
    if not hosts:
        return Briefing()
    current = [member for member in members if member.is_open] or members
    age = max(0, time.time() - min(member.since for member in current))
    asked = {"host": ",".join(hosts[:MAX_HOSTS]), "brief": True}
    if peers := peers_of(hosts)[: max(0, MAX_HOSTS - len(hosts))]:
        asked["peers"] = ",".join(peers)
    start = _ago(age + LOGS_LEAD_SECONDS)
    history = _call("history", "host_history", start=_ago(age + CHANGES_LEAD_SECONDS), **asked)
    logs = _call("logs", "read_logs", source="all", start=start, **asked)
    lookups = [_step(history, HISTORY_ROOM, run), _step(logs, LOGS_ROOM, run)]
    if container := _container_of(members, known_name):
        source = f"container:{container.name}"
        call = _call("container", "read_logs", source=source, start=start, host=container.host, brief=True)
        lookups.append(_step(call, CONTAINER_ROOM, run))
    steps = await asyncio.gather(*lookups)
    remarks = []
    if hosts[MAX_HOSTS:]:
        remarks.append(f"Not looked at yet: {some(hosts[MAX_HOSTS:], 20)}.")
    if age > LONGEST_SECONDS:
        remarks.append("The alerts began before the day that was looked at.")
    return Briefing(steps, remarks)


def main_lines(steps: Sequence[Step], language: str) -> list[Block]:
    """For when the model has given no findings."""
    summaries = [output.summary for call, output in steps if call.name in TOOLS and output and output.summary]
    if not summaries:
        return []
    lines = "\n".join(clip(summary, MAIN_CHARS // len(summaries)) for summary in summaries)
    return [Text(say(language, "briefing_found")), Text(lines, "code")]


def _container_of(members: Sequence[Member], known_name: Callable[[str], str | None]) -> _NamedContainer | None:
    """The first that an alert is about. Its log is no file, so `all` does not reach it."""
    for member in members:
        hosts = list(filter(None, map(known_name, member.hosts)))
        for label in CONTAINER_LABELS:
            name = member.alert.labels.get(label, "")
            if hosts and re.fullmatch(r"\w[\w.-]{0,100}", name, re.ASCII):
                return _NamedContainer(hosts[0], name)
    return None


def _ago(seconds: float) -> str:
    return f"-{math.ceil(min(seconds, LONGEST_SECONDS) / 60)}m"


def _call(purpose: str, name: str, **arguments: object) -> Call:
    return Call(f"briefing-{purpose}", name, json.dumps(arguments, ensure_ascii=False))


async def _step(call: Call, room: int, run: Callable[[Call], Awaitable[Step]]) -> Step:
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            _, output = await run(call)
    except TimeoutError:
        text = f"Error: no result within {WAIT_SECONDS} s. Call it yourself if you need it."
        return Step(call, Output(call.id, text, failed=True, seconds=WAIT_SECONDS))
    return Step(call, output and _within(output, room))


def _within(output: Output, room: int) -> Output:
    """The start tells most, and the end says what could not be read."""
    data = output.text.encode()
    if len(data) <= room:
        return output
    start = data[: room * 3 // 4].decode(errors="ignore").rpartition("\n")[0]
    end = data[-room // 5 :].decode(errors="ignore").partition("\n")[2]
    return replace(output, text=f"{start}\n[cut; ask for one host to see the rest]\n{end}", truncated=True)
