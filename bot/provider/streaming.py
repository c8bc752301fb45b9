"""One request, and its streamed reply."""

import asyncio
from collections.abc import Callable
from typing import Any

import aiohttp
import httpx2
import openai
from pydantic_core import to_json

from bot.agent.events import Emit, Wrote
from bot.agent.model import ModelError
from bot.provider.assembly import Assembly
from bot.provider.errors import broken_connection, model_error, stream_error

EVENTS_AT_ONCE = 100
TIMER_STEP_SECONDS = 0.02

Reader = Callable[[dict[str, Any], Assembly], str]
_Events = openai.AsyncStream[object]


async def receive(
    client: openai.AsyncOpenAI, path: str, body: dict[str, Any], read: Reader, silence: float, emit: Emit
) -> Assembly:
    """`silence` is how many seconds may pass with nothing but keep-alives."""
    assembly = Assembly()
    now = asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(silence) as limit, await _post(client, path, body) as stream:
            await _refuse_what_is_no_stream(stream.response)
            events = 0
            async for event in stream:
                size = assembly.size
                text = read(event, assembly)
                if text:
                    emit(Wrote(text))
                if assembly.is_full:
                    break
                if assembly.size > size:
                    _postpone(limit, now() + silence)
                events += 1
                # A reply that was read whole never waits, and would hold up other chats. An open one must not
                # pause here: if its connection broke meanwhile, aiohttp would drop what is still unread.
                if events % EVENTS_AT_ONCE == 0 and stream.response.is_closed:
                    await asyncio.sleep(0)
        return assembly
    except openai.APIConnectionError as error:
        breakage: ModelError = model_error(error)
    except openai.APIError as error:
        raise model_error(error) from None
    except TimeoutError:
        breakage = ModelError("unavailable", f"the model sent nothing for {silence:g} s, which is LLM_TIMEOUT")
    except (httpx2.RequestError, aiohttp.ClientError, OSError) as error:
        breakage = broken_connection(error)
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
        breakage = ModelError("unavailable", f"the reply was malformed ({type(error).__name__})")
    if assembly.finish_reason:  # the reply had already ended
        return assembly
    raise breakage


def _postpone(limit: asyncio.Timeout, due: float) -> None:
    """In steps, since events come in bursts and a new timer costs about as much as reading one."""
    if due > (limit.when() or 0):
        limit.reschedule(due + TIMER_STEP_SECONDS)


async def _post(client: openai.AsyncOpenAI, path: str, body: dict[str, Any]) -> openai.AsyncStream[Any]:
    """With bytes and plain dicts, which skips the SDK's typed transformation of every message and event."""
    content = to_json(body)

    async def post() -> openai.AsyncStream[Any]:
        return await client.post(path, content=content, cast_to=object, stream=True, stream_cls=_Events)

    try:
        return await post()
    except openai.APIConnectionError:  # llama.cpp closes a connection just as the next round reuses it
        return await post()


async def _refuse_what_is_no_stream(response: httpx2.Response) -> None:
    """The SDK would read a web page, or an error with status 200, as a stream with no events."""
    if "event-stream" in response.headers.get("content-type", ""):
        return
    content = await response.aread()
    if not content.startswith(b"data:") and b"\ndata:" not in content:
        raise stream_error(f"the reply was no event stream: {response.text[:2000]}")
