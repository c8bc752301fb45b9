"""A host over SSH: one session, opened when first needed and again after it is lost."""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import Awaitable
from dataclasses import asdict, replace
from typing import TypeVar

from bot.agent.tools import Context, OutcomeUnknown, ToolError
from bot.hosts.inventory import EnrolledHost, Inventory
from bot.hosts.ssh_session import Lost, OtherVersion, Session
from bot.outpost.actions import spell
from bot.outpost.parser import parse
from bot.outpost.protocol import Refused, Request, Response
from bot.outpost.serve import LINE_BYTES
from bot.settings import Settings

GRACE_SECONDS = 4  # for the host to report its own timeout, with the output so far
BACKOFF = (0, 1, 2, 4, 8, 15, 30)  # seconds between attempts, by the number that failed in a row
JUMP_SECONDS = 0.12  # between logins at one jump host, since sshd drops some when ten are under way

T = TypeVar("T")

_next_login: dict[str, float] = {}


class SshHost:
    def __init__(self, entry: EnrolledHost, settings: Settings) -> None:
        self.name = entry.name
        self.entry = entry
        self._settings = settings
        self._session: Session | None = None
        self._failures = 0
        self._next_attempt = 0.0
        self._asking = 0
        self._retired = False

    @property
    def state(self) -> str:
        if not self._session:
            return "unused"
        return "connected" if self._session.is_open else "lost"

    async def ask(self, request: Request, context: Context) -> Response:
        if len(json.dumps(asdict(request))) > LINE_BYTES - 100:
            raise ToolError(f"the request is larger than {LINE_BYTES >> 10} kB. Send a shorter one.")
        acts = request.kind == "command" and bool(request.approval)
        self._asking += 1
        try:
            response = await (self._act(request) if acts else self._read(request))
        except OtherVersion as error:
            return Response("refused", str(error))
        except Lost as error:
            raise ToolError(f"the host cannot be reached: {error}") from None
        finally:
            self._asking -= 1
            if self._retired and not self._asking and self._session:
                self._session.task.cancel()
        if response.status == "needs_approval":  # a person is shown what the bot will send, never a host's words
            return replace(response, text=request.text.strip() if request.kind == "probe" else _spelt(request.text))
        return response

    async def _read(self, request: Request) -> Response:
        """An open session ends when the host is updated or its sshd restarts. That is no outage, so it asks again."""
        seconds = self._settings.tool_timeout + GRACE_SECONDS
        session = self.connect()
        was_open = session.is_open
        try:
            await _within(seconds, session.opened())
            return await _within(seconds, session.ask(request))
        except Lost:
            if not was_open or not session.ended:
                raise
        session = self.connect()
        await _within(seconds, session.opened())
        return await _within(seconds, session.ask(request))

    async def _act(self, request: Request) -> Response:
        seconds = self._settings.action_timeout + GRACE_SECONDS
        session = self.connect()
        await _within(seconds, session.opened())
        try:
            return await _within(seconds, session.ask(request))
        except Lost as error:
            raise OutcomeUnknown(f"the action's outcome is unknown, so check before repeating it: {error}") from None

    def connect(self) -> Session:
        """Between attempts it is the session that failed, which tells why."""
        if self._session and not self._is_due(self._session):
            return self._session
        if self._session:
            self._session.task.cancel()
        folder = Inventory(self._settings.pocketops_home).folder(self.name)
        session = Session(self.name, folder, _turn_at(self.entry.via))
        self._next_attempt = math.inf  # an asker may learn of its end before this callback has run
        session.task.add_done_callback(lambda _: self._back_off(session))
        self._session = session
        return session

    async def retire(self) -> None:
        """For a host whose entry has changed. What is under way may finish."""
        self._retired = True
        if not self._asking:
            await self.close()

    async def close(self) -> None:
        self._retired = True
        if self._session:
            self._session.task.cancel()
            await asyncio.wait([self._session.task])

    def _is_due(self, session: Session) -> bool:
        """Whether a new session should take its place."""
        if session.neglected or (session.ended and session.greeting):
            return True
        return session.task.done() and time.monotonic() >= self._next_attempt

    def _back_off(self, ended: Session) -> None:
        self._failures = 0 if ended.greeting else min(self._failures + 1, len(BACKOFF) - 1)
        self._next_attempt = time.monotonic() + BACKOFF[self._failures]


async def _within(seconds: float, step: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await step
    except TimeoutError:
        raise Lost(f"it did not answer within {seconds:g} s.") from None


def _turn_at(jump_host: str) -> float:
    """Books a login through a jump host, and returns the seconds until it."""
    if not jump_host:
        return 0
    now = time.monotonic()
    start = max(now, _next_login.get(jump_host, 0))
    _next_login[jump_host] = start + JUMP_SECONDS
    return start - now


def _spelt(line: str) -> str:
    """A line that is one command, as the host will read it."""
    with contextlib.suppress(Refused, ValueError):
        (pipeline,) = parse(line)
        (command,) = pipeline.commands
        return spell(tuple(word.text for word in command.words))
    return line
