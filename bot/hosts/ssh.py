"""A host over SSH: one session, opened when first needed and again after it is lost."""

import asyncio
import json
import time
from dataclasses import asdict, replace
from pathlib import Path

from bot.hosts.ssh_session import Lost, Session
from bot.outpost.protocol import Request, Response
from bot.outpost.serve import LINE_BYTES, Greeting
from bot.settings import Settings

GRACE_SECONDS = 4  # for the host to report its own timeout, with the output so far
BACKOFF = (0, 1, 2, 4, 8, 15, 30)  # seconds between attempts, by the number that failed in a row


class SshHost:
    def __init__(self, name: str, folder: Path, settings: Settings) -> None:
        self.name, self._folder, self._settings = name, folder, settings
        self._session: Session | None = None
        self._failures, self._next_attempt = 0, 0.0

    async def ask(self, request: Request) -> Response:
        if len(json.dumps(asdict(request))) > LINE_BYTES // 2:
            return Response("refused", f"the request is larger than {LINE_BYTES >> 11} kB. Send a shorter one.")
        acts, sent = request.kind == "command" and bool(request.approval), False
        seconds = (self._settings.action_timeout if acts else self._settings.tool_timeout) + GRACE_SECONDS
        try:
            session = self._connect()
            async with asyncio.timeout(seconds) as deadline:
                await session.opened()
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)
                sent = True
                return await session.ask(replace(request, uploads=""))
        except (Lost, TimeoutError) as error:
            cause = str(error) or f"it did not answer within {seconds:g} s."
        if acts and sent:
            return Response("unknown", f"{self.name} was lost during the action: {cause} Check before repeating it.")
        return Response("refused", f"{self.name} cannot be reached: {cause}")

    async def greeting(self) -> Greeting:
        """Raises Lost."""
        return await self._connect().opened()

    async def close(self) -> None:
        if self._session:
            self._session.task.cancel()
            await asyncio.wait([self._session.task])

    def _connect(self) -> Session:
        """Between attempts it is the session that failed, which tells why."""
        if not self._session or (self._session.task.done() and time.monotonic() >= self._next_attempt):
            self._session = session = Session(self.name, self._folder)
            session.task.add_done_callback(lambda _: self._back_off(session))
        return self._session

    def _back_off(self, ended: Session) -> None:
        self._failures = 0 if ended.greeting else min(self._failures + 1, len(BACKOFF) - 1)
        self._next_attempt = time.monotonic() + BACKOFF[self._failures]
