"""With COMMAND_HOST set, commands and SQLite files are that machine's, whichever process runs the turn."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from bot.agent.messages import Call
from bot.agent.tools import Arguments, Context, OutcomeUnknown, Result, Tool, ToolError, deadline
from bot.hosts.local import LocalHost
from bot.outpost.protocol import Request, Response, read
from bot.settings import Settings
from bot.store import relay
from bot.store.connection import Store


class _Errand(BaseModel):
    what: Request | Call
    context: Context


class _Reply(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    result: Result | None = None
    error: str = ""


class RelayHost:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.name = settings.command_host
        self._settings = settings
        self._store = store

    async def ask(self, request: Request, context: Context) -> Response:
        reply = await self._send(request, context)
        return read(Response, json.loads(reply))

    async def run(self, tool: Tool, arguments: Arguments, context: Context) -> Result:
        call = Call("relayed", tool.name, json.dumps(arguments))
        reply = _Reply.model_validate_json(await self._send(call, context))
        if not reply.result:
            raise ToolError(reply.error)
        return reply.result

    async def _send(self, what: Request | Call, context: Context) -> bytes:
        errand = _Errand(what=what, context=context).model_dump_json().encode()
        try:
            return await relay.ask(self._store, self.name, errand, deadline(self._settings, context) - 1)
        except relay.HostDown:
            raise ToolError(f"the host {self.name} is down: no bot answers there. Tell the person.") from None
        except relay.Interrupted:
            raise OutcomeUnknown(f"the host {self.name} went down: {OutcomeUnknown()}") from None


async def serve_others(
    store: Store,
    local: LocalHost,
    run: Callable[[Call, Context], Awaitable[Result]],
    uploads_of: Callable[[str], Awaitable[Path | None]],
) -> None:
    async def answer(raw: bytes) -> bytes:
        errand = _Errand.model_validate_json(raw)
        context = replace(errand.context, uploads=await uploads_of(errand.context.chat))
        if isinstance(errand.what, Request):
            response = await local.ask(errand.what, context)
            return json.dumps(asdict(response)).encode()
        try:
            reply = _Reply(result=await run(errand.what, context))
        except ToolError as error:
            reply = _Reply(error=str(error))
        return reply.model_dump_json().encode()

    await relay.serve(store, local.name, answer)
