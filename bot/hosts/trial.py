"""Proves that enrolled hosts run a confined command, and finds what their accounts will be denied later."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.tools import Context, Person, ToolError
from bot.agent.toolset import Finding
from bot.hosts.enrolment import release
from bot.hosts.inventory import EnrolledHost
from bot.hosts.ssh import SshHost
from bot.hosts.ssh_session import Lost
from bot.hosts.ssh_words import printable
from bot.outpost.protocol import Request, Response, read
from bot.outpost.readiness import Readiness
from bot.settings import Settings

MAX_FINDINGS = 40  # for one host
_OWNER = Context(Person(0, "owner"))


@dataclass(frozen=True)
class HostTrial:
    runs_commands: bool
    findings: list[Finding]


async def examine(entries: Sequence[EnrolledHost], settings: Settings) -> list[Finding]:
    current = release(settings)
    trials = await asyncio.gather(*(try_host(entry, settings, current) for entry in entries))
    return [finding for trial in trials for finding in trial.findings]


async def try_host(entry: EnrolledHost, settings: Settings, current_release: str) -> HostTrial:
    title = f"{entry.name} ({', '.join([entry.destination, *entry.groups])})"
    host = SshHost(entry, settings)
    try:
        greeting = await host.connect().opened()
        response = await host.ask(Request("command", "uname"), _OWNER)
        if response.status != "done" or response.exit_code:
            cause = printable(response.text + response.stderr)
            return HostTrial(False, [("FAIL", f"{title} could not run a command: {cause}")])
        checked = await host.ask(Request("readiness", ""), _OWNER)
    except (Lost, ToolError) as error:
        return HostTrial(False, [("FAIL", f"{title}: {error}")])
    finally:
        await host.close()
    ran = f"{title} reads {', '.join(entry.roots)}, and ran a command under: {printable(greeting.confinement)}."
    findings: list[Finding] = [("note", printable(notice)) for notice in greeting.notices]
    if entry.release != current_release:
        findings.insert(
            0, ("note", f"it has older code or settings than the bot. Run `pocketops hosts update {entry.name}`.")
        )
    findings = [*_as_reported(checked), *findings]
    named: list[Finding] = [(verdict, f"{entry.name}: {text}") for verdict, text in findings[:MAX_FINDINGS]]
    return HostTrial(True, [("ok", ran), *named])


def readiness_findings(readiness: Readiness) -> list[Finding]:
    findings: list[Finding] = [("FAIL", _indented(failure)) for failure in readiness.failures]
    notes = filter(None, [readiness.journal, *readiness.doubts])
    return findings + [("note", _indented(note)) for note in notes]


def _as_reported(response: Response) -> list[Finding]:
    if response.status == "done":
        with contextlib.suppress(ValueError):
            return readiness_findings(read(Readiness, response.data))
    return [("note", f"its journal and sudo were not checked. {printable(response.text)}")]


def _indented(text: str) -> str:
    """A finding, and below it the line that mends it."""
    return "\n        ".join(map(printable, text.splitlines()[:2]))
