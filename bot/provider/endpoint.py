"""One attempt at one OpenAI-compatible endpoint."""

import asyncio
import re
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import aiohttp
import httpx2
import openai

from bot.agent import window
from bot.agent.events import Asking, Emit, Wrote
from bot.agent.messages import Question, Reply, Usage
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
    url, _, query = url.partition("?")
    client = openai.AsyncOpenAI(
        base_url=url,
        default_query=dict(parse_qsl(query)),
        api_key=key or "none",
        max_retries=0,
        timeout=openai.Timeout(None, connect=10),
        http_client=http,
    )
    if url != OPENAI_URL:  # the SDK takes these from the environment, where they are meant for OpenAI
        client.organization = client.project = None
        client._custom_headers = {"api-key": key} if "api-version=" in query else {}  # as Azure takes it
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
        self._refused: set[str] = set()  # optional fields that the provider has named in a refusal

    async def reply(self, request: Request, emit: Emit) -> Reply:
        """When a refusal names an optional field, tries the other way, and keeps to it if that works."""
        own = [message for message in request.messages if isinstance(message, Reply) and message.source == self.source]
        usual = any(REASONING in reply.extra for reply in own) if self._reasoning is None else self._reasoning
        extras = [*(reply.extra for reply in own), *(call.extra for reply in own for call in reply.calls)]
        optional, refused = {REASONING, "stream_options"}.union(*extras), set[str]()
        while True:
            reasoning = usual != (REASONING in refused)  # some providers demand it and some forbid it
            try:
                reply = await self._stream(request, reasoning, self._refused | refused, emit)
                break
            except ModelError as error:
                named = optional.intersection(re.findall(r"\w+", error.detail)) - refused
                if error.kind != "rejected" or not named:
                    raise
                refused |= named
        self._refused |= refused - {REASONING}
        self._reasoning = reasoning if REASONING in refused else self._reasoning
        return reply

    async def _post(self, body: dict[str, Any]) -> openai.AsyncStream[Any]:
        """With plain dicts, which skips the SDK's typed transformation of every message."""
        return await self.client.post(
            "/chat/completions", body=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[Any]
        )

    async def _stream(self, request: Request, reasoning: bool, refused: set[str], emit: Emit) -> Reply:
        body = {key: value for key, value in self._body.items() if key not in refused}
        body["messages"] = wire_messages(request, self.source, reasoning, refused)
        if request.tools:
            body["tools"] = [{"type": "function", "function": spec} for spec in request.tools]
        emit(Asking())
        pictured = any(isinstance(message, Question) and message.images for message in request.messages)
        assembly, clock = Assembly(pictured), asyncio.get_running_loop()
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
                        if assembly.is_full:
                            break
                        if assembly.size > size:
                            silence.reschedule(clock.time() + self._silence)
        except openai.APIError as error:
            raise model_error(error, pictured) from None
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
