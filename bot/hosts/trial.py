"""Proves that enrolled hosts run a confined command, for `pocketops hosts` and `doctor`."""

import asyncio
from collections.abc import Sequence

from bot.agent.tools import Context, Person, ToolError
from bot.agent.toolset import Finding
from bot.hosts.enrolment import release
from bot.hosts.inventory import Entry
from bot.hosts.ssh import SshHost
from bot.hosts.ssh_session import Lost, printable
from bot.outpost.protocol import Request
from bot.settings import Settings


async def examine(entries: Sequence[Entry], settings: Settings) -> list[Finding]:
    current = release(settings)
    found = await asyncio.gather(*(_examine(SshHost(entry, settings), current) for entry in entries))
    return [finding for findings in found for finding in findings]


async def _examine(host: SshHost, current: str) -> list[Finding]:
    title = f"{host.name} ({', '.join([host.entry.destination, *host.entry.groups])})"
    try:
        greeting = await host.connect().opened()
        response = await host.ask(Request("command", "uname"), Context(Person(0, "owner")))
    except (Lost, ToolError) as error:
        return [("FAIL", f"{title}: {error}")]
    finally:
        await host.close()
    if response.status != "done" or response.exit_code:
        return [("FAIL", f"{title} could not run a command: {printable(response.text + response.stderr)}")]
    notes = [
        each.replace("COMMAND_ROOTS", "--root").replace("COMMAND_ACTIONS", "--action") for each in greeting.notices
    ]
    if host.entry.release != current:
        notes.insert(0, f"it has older code or settings than the bot. Run `pocketops hosts update {host.name}`.")
    ran = f"{title} reads {', '.join(host.entry.roots)}, and ran a command under: {printable(greeting.confinement)}."
    return [("ok", ran), *(("note", f"{host.name}: {printable(note)}") for note in notes[:20])]
