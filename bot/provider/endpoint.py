"""One attempt at one OpenAI-compatible endpoint."""

import asyncio
import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import httpx2
import openai

from bot.agent import window
from bot.agent.events import Asking, Emit, Wrote
from bot.agent.messages import Reply, Usage
from bot.agent.model import ModelError, Request
from bot.network import building_a_client, is_proxied
from bot.provider.assembly import Assembly
from bot.provider.errors import model_error
from bot.provider.stream import events
from bot.provider.wire import REASONING, wire_messages
from bot.settings import OPENAI_URL, Settings


def connect(url: str, key: str, proxy: str | None) -> openai.AsyncOpenAI:
    with building_a_client():
        http = openai.DefaultAsyncHttpx2Client(proxy=proxy) if is_proxied(proxy) else openai.DefaultAioHttpClient()
    client = openai.AsyncOpenAI(
        base_url=url,
        api_key=key or "none",
        max_retries=0,
        timeout=openai.Timeout(None, connect=10),
        http_client=http,
    )
    if url != OPENAI_URL:  # the SDK takes these from the environment, where they are meant for OpenAI
        client.organization = client.project = None
        client._custom_headers = {}
    return client


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self.client = connect(settings.llm_base_url, settings.llm_api_key, settings.llm_proxy)
        self.source = f"{settings.llm_model}@{urlsplit(settings.llm_base_url).hostname}"
        body = {"model": settings.llm_model, "stream_options": {"include_usage": True}} | settings.llm_extra_body
        self._body = {key: value for key, value in body.items() if value is not None} | {"stream": True}
        self._silence = settings.llm_timeout
        # Whether assistant messages need the reasoning field. None: only once the model has sent one.
        self._reasoning = True if re.search("deepseek|kimi|moonshot|glm", self.source, re.IGNORECASE) else None

    async def reply(self, request: Request, emit: Emit) -> Reply:
        reasoning = self._reasoning
        if reasoning is None:
            own = (message for message in request.messages if isinstance(message, Reply))
            reasoning = any(reply.source == self.source and REASONING in reply.extra for reply in own)
        try:
            return await self._stream(request, reasoning, emit)
        except ModelError as error:
            if error.kind != "rejected" or REASONING not in error.detail:
                raise
        reply = await self._stream(request, not reasoning, emit)  # some providers demand it and some forbid it
        self._reasoning = not reasoning
        return reply

    async def _post(self, body: dict[str, Any]) -> openai.AsyncStream[Any]:
        """With plain dicts, which skips the SDK's typed transformation of every message."""
        return await self.client.post(
            "/chat/completions", body=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[Any]
        )

    async def _stream(self, request: Request, reasoning: bool, emit: Emit) -> Reply:
        body = self._body | {"messages": wire_messages(request, self.source, reasoning)}
        if request.tools:
            body["tools"] = [{"type": "function", "function": spec} for spec in request.tools]
        emit(Asking())
        assembly, clock = Assembly(), asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._silence) as silence:
                try:
                    stream = await self._post(body)
                except openai.APIConnectionError:  # llama.cpp closes a connection just as the next round reuses it
                    stream = await self._post(body)
                async with stream:
                    async for chunks in events(stream.response.aiter_bytes()):
                        size = assembly.size
                        if piece := "".join(map(assembly.add, chunks)):
                            emit(Wrote(piece))
                        if assembly.size > size:
                            silence.reschedule(clock.time() + self._silence)
        except openai.APIError as error:
            raise model_error(error) from None
        except TimeoutError:
            if not assembly.finish_reason:
                raise ModelError("unavailable", f"the model sent nothing for {self._silence:g} s") from None
        except (httpx2.RequestError, aiohttp.ClientError, OSError) as error:
            if not assembly.finish_reason:
                raise ModelError("unavailable", f"the connection broke ({type(error).__name__})") from None
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            if not assembly.finish_reason:
                raise ModelError("unavailable", f"the reply was malformed ({type(error).__name__})") from None
        reply = assembly.reply(self.source)
        if reply.usage == Usage():  # a budget must hold even where the provider counts nothing
            estimate = window.overhead(request) + window.tokens(request.messages)
            return replace(reply, usage=Usage(estimate, 0, window.tokens([reply])))
        return reply
