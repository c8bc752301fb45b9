"""A host over SSH: one session, opened when first needed and again after it is lost."""

import asyncio
import contextlib
import json
import time
from dataclasses import asdict, replace

from bot.agent.tools import Context, OutcomeUnknown, ToolError
from bot.hosts.inventory import Entry, Inventory
from bot.hosts.ssh_session import Lost, Session
from bot.outpost.actions import spell
from bot.outpost.parser import parse
from bot.outpost.protocol import Refused, Request, Response
from bot.outpost.serve import LINE_BYTES
from bot.settings import Settings

GRACE_SECONDS = 4  # for the host to report its own timeout, with the output so far
BACKOFF = (0, 1, 2, 4, 8, 15, 30)  # seconds between attempts, by the number that failed in a row
JUMP_SECONDS = 0.12  # between logins at one jump host, since sshd drops some when ten are under way

_next_login: dict[str, float] = {}


class SshHost:
    def __init__(self, entry: Entry, settings: Settings) -> None:
        self.name, self.entry, self._settings = entry.name, entry, settings
        self._session: Session | None = None
        self._failures, self._next_attempt = 0, 0.0

    @property
    def state(self) -> str:
        if not self._session:
            return "unused"
        return "connected" if self._session.greeting and not self._session.ended else "lost"

    async def ask(self, request: Request, context: Context) -> Response:
        if len(json.dumps(asdict(request))) > LINE_BYTES - 100:
            raise ToolError(f"the request is larger than {LINE_BYTES >> 10} kB. Send a shorter one.")
        acts, sent = request.kind == "command" and bool(request.approval), False
        seconds = (self._settings.action_timeout if acts else self._settings.tool_timeout) + GRACE_SECONDS
        try:
            session = self.connect()
            await asyncio.wait_for(session.opened(), seconds)
            sent = True
            response = await asyncio.wait_for(session.ask(request), seconds)
        except (Lost, TimeoutError) as error:
            cause = str(error) or f"it did not answer within {seconds:g} s."
            if acts and sent:
                raise OutcomeUnknown(
                    f"the action's outcome is unknown, so check before repeating it: {cause}"
                ) from None
            raise ToolError(f"the host cannot be reached: {cause}") from None
        if response.status == "needs_approval":  # a person is shown what the bot will send, never a host's words
            return replace(response, text=request.text.strip() if request.kind == "probe" else _spelt(request.text))
        return replace(response, text=response.text.replace("COMMAND_ROOTS", "--root in `pocketops hosts add`"))

    def connect(self) -> Session:
        """Between attempts it is the session that failed, which tells why."""
        old = self._session
        if old and not old.neglected and not (old.task.done() and time.monotonic() >= self._next_attempt):
            return old
        if old:
            old.task.cancel()
        now, via = time.monotonic(), self.entry.via
        start = max(now, _next_login.get(via, 0))
        _next_login[via] = start + JUMP_SECONDS * bool(via)
        folder = Inventory(self._settings.pocketops_home).folder(self.name)
        self._session = session = Session(self.name, folder, start - now)
        session.task.add_done_callback(lambda _: self._back_off(session))
        return session

    async def close(self) -> None:
        if self._session:
            self._session.task.cancel()
            await asyncio.wait([self._session.task])

    def _back_off(self, ended: Session) -> None:
        self._failures = 0 if ended.greeting else min(self._failures + 1, len(BACKOFF) - 1)
        self._next_attempt = time.monotonic() + BACKOFF[self._failures]


def _spelt(line: str) -> str:
    with contextlib.suppress(Refused, ValueError):
        ((command,),) = (pipeline.commands for pipeline in parse(line))
        return spell(tuple(word.text for word in command.words))
    return line
