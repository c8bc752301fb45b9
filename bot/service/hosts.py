"""With COMMAND_HOST set, commands and SQLite files are that machine's, whichever process runs the turn."""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict

from bot.agent.messages import Call
from bot.agent.tools import Context, NeedsApproval, Result, ToolError
from bot.assistant.toolbox import UNKNOWN_OUTCOME
from bot.service.services import Services
from bot.store import relay


class _Request(BaseModel):
    call: Call
    context: Context


class _Response(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    result: Result | None = None
    error: str = ""
    needs_approval: str = ""


async def hand_over(services: Services, call: Call, context: Context) -> Result:
    host = services.assistant.settings.command_host
    request = _Request(call=call, context=context).model_dump_json().encode()
    try:
        raw = await relay.ask(services.store, host, request, services.assistant.toolbox.deadline(context) + 10)
    except relay.HostDown:
        raise ToolError(f"the host {host} is down: no bot answers there. Tell the person.") from None
    except relay.Interrupted:
        raise ToolError(f"the host {host} went down: {UNKNOWN_OUTCOME}") from None
    response = _Response.model_validate_json(raw)
    if response.result:
        return response.result
    raise NeedsApproval(response.needs_approval) if response.needs_approval else ToolError(response.error)


async def serve_others(services: Services) -> None:
    async def answer(raw: bytes) -> bytes:
        request = _Request.model_validate_json(raw)
        context = replace(request.context, uploads=await services.uploads.folder(request.context.chat))
        try:
            response = _Response(result=await services.assistant.toolbox.run(request.call, context))
        except NeedsApproval as need:
            response = _Response(needs_approval=str(need))
        except ToolError as error:
            response = _Response(error=str(error))
        return response.model_dump_json().encode()

    await relay.serve(services.store, services.assistant.settings.host_name, answer)
