"""What the bot looks up before it asks the model: the recent past and the logs of an incident's hosts."""

import asyncio
import json
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from bot.agent.messages import Call, Output, Step
from bot.display.blocks import Block, Text, clip
from bot.display.texts import say
from bot.hosts.several import some
from bot.oncall.incidents.wording import gravest_first
from bot.store.incidents import Incident

MAX_HOSTS = 6  # with their peers
LOGS_LEAD_SECONDS = 15 * 60  # an alert fires some minutes after its fault began
CHANGES_LEAD_SECONDS = 3 * 3600  # and a change may take hours to tell
LONGEST_SECONDS = 24 * 3600
WAIT_SECONDS = 10  # each tool keeps a shorter deadline of its own
ROOM = {"host_history": 5500, "read_logs": 7000}  # bytes; each tool aims for less
MAIN_CHARS = 1500


@dataclass(frozen=True)
class Briefing:
    steps: Sequence[Step] = ()
    remarks: Sequence[str] = ()  # for the model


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
    calls = [
        _call("host_history", start=_ago(age + CHANGES_LEAD_SECONDS), **asked),
        _call("read_logs", source="all", start=_ago(age + LOGS_LEAD_SECONDS), **asked),
    ]
    steps = await asyncio.gather(*(_step(call, run) for call in calls))
    remarks = []
    if hosts[MAX_HOSTS:]:
        remarks.append(f"Not looked at yet: {some(hosts[MAX_HOSTS:], 20)}.")
    if age > LONGEST_SECONDS:
        remarks.append("The alerts began before the day that was looked at.")
    return Briefing(steps, remarks)


def main_lines(steps: Sequence[Step], language: str) -> list[Block]:
    """For when the model has given no findings."""
    summaries = [output.summary for call, output in steps if call.name in ROOM and output and output.summary]
    if not summaries:
        return []
    lines = "\n".join(clip(summary, MAIN_CHARS // len(summaries)) for summary in summaries)
    return [Text(say(language, "briefing_found")), Text(lines, "code")]


def _ago(seconds: float) -> str:
    return f"-{math.ceil(min(seconds, LONGEST_SECONDS) / 60)}m"


def _call(name: str, **arguments: object) -> Call:
    return Call(f"briefing-{name}", name, json.dumps(arguments, ensure_ascii=False))


async def _step(call: Call, run: Callable[[Call], Awaitable[Step]]) -> Step:
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            _, output = await run(call)
    except TimeoutError:
        text = f"Error: no result within {WAIT_SECONDS} s. Call it yourself if you need it."
        return Step(call, Output(call.id, text, failed=True, seconds=WAIT_SECONDS))
    return Step(call, output and _within(output, ROOM[call.name]))


def _within(output: Output, room: int) -> Output:
    """The start tells most, and the end says what could not be read."""
    data = output.text.encode()
    if len(data) <= room:
        return output
    start = data[: room * 3 // 4].decode(errors="ignore").rpartition("\n")[0]
    end = data[-room // 5 :].decode(errors="ignore").partition("\n")[2]
    return replace(output, text=f"{start}\n[cut; ask for one host to see the rest]\n{end}", truncated=True)
