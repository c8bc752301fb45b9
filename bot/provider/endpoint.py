"""One model at one OpenAI-compatible address."""

import json
import re
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit
from urllib.request import getproxies

import httpx2
import openai

from bot.agent import window
from bot.agent.events import Asking, Emit
from bot.agent.messages import Question, Reply, Usage
from bot.agent.model import ModelError, ModelRequest
from bot.network import building_a_client
from bot.provider import chat, responses
from bot.provider.dialect import REASONING, Dialect, own_replies
from bot.provider.errors import ProviderRefusal, explained
from bot.provider.streaming import receive
from bot.settings import OPENAI_URL, Settings

CONNECT_SECONDS = 10
MOST_BYTES_PER_TOKEN = 6  # English prose has under 5
MAX_STALE = 20_000  # past it they are forgotten, which costs each chat one more refusal

_DEMANDS_REASONING = re.compile("deepseek|kimi|moonshot|glm", re.IGNORECASE)


def connect(url: str, key: str, proxy: str | None) -> openai.AsyncOpenAI:
    with building_a_client():
        http = _http_client(proxy)
    base_url, _, query = url.partition("?")
    client = openai.AsyncOpenAI(
        base_url=base_url,
        default_query=dict(parse_qsl(query)),
        api_key=key or "none",
        max_retries=0,
        timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
        http_client=http,
    )
    if base_url != OPENAI_URL:  # the SDK takes these from the environment, where they are meant for OpenAI
        client.organization = None
        client.project = None
        client._custom_headers = {"api-key": key} if "api-version=" in query else {}  # as Azure takes it
    return client


def _http_client(proxy: str | None) -> httpx2.AsyncClient:
    """Both are the SDK's own. The one on aiohttp reads a stream in half the time, but cannot speak to every proxy."""
    if proxy or getproxies().keys() - {"no"}:
        return openai.DefaultAsyncHttpxClient(proxy=proxy)
    return openai.DefaultAioHttpClient()


def _fewest_tokens(request: ModelRequest) -> int:
    texts = [request.system, json.dumps(request.tools, ensure_ascii=False), *(each.text for each in request.messages)]
    without_runs = re.sub(r"(\W)\1+", r"\1", " ".join(texts))  # a run of spaces or dashes may be one token
    return len(without_runs.encode()) // MOST_BYTES_PER_TOKEN


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self.client = connect(settings.llm_base_url, settings.llm_api_key, settings.llm_proxy)
        self.source = f"{settings.llm_model}@{urlsplit(settings.llm_base_url).hostname}"
        self._settings = settings
        self._learnt = Dialect(self.source)
        # Whether assistant messages need the reasoning field. None means: once the model has sent one.
        self._reasoning = True if _DEMANDS_REASONING.search(self.source) else None

    async def reply(self, request: ModelRequest, emit: Emit) -> Reply:
        """After a refusal it asks in another way, if there is one, and keeps to the way that works."""
        dialect = replace(self._learnt, reasoning=self._needs_reasoning(request))
        refusals: list[ProviderRefusal] = []
        while True:
            try:
                reply = await self._ask(request, dialect, emit)
            except ProviderRefusal as refusal:
                refusals.append(refusal)
                other = dialect.after(refusal, request)
                if other is None:
                    raise self._explained(refusals, request) from None
                dialect = other
            else:
                self._learn(dialect)
                return reply

    async def _ask(self, request: ModelRequest, dialect: Dialect, emit: Emit) -> Reply:
        api = responses if dialect.responses else chat
        fields = {"model": self._settings.llm_model} | api.body(request, dialect, self._settings.llm_extra_body)
        body = {name: value for name, value in fields.items() if value is not None} | {"stream": True}
        emit(Asking())
        assembly = await receive(self.client, api.PATH, body, api.read, self._settings.llm_timeout, emit)
        if assembly.is_from_ollama and 0 < assembly.usage.input < _fewest_tokens(request):
            raise ModelError("overflow")  # it drops what does not fit, and only its count shows that
        reply = assembly.reply(self.source)
        if reply.usage == Usage():  # a budget must hold even where the provider counts nothing
            estimate = window.overhead(request) + window.tokens(request.messages)
            return replace(reply, usage=Usage(estimate, 0, window.tokens([reply])))
        return reply

    def _needs_reasoning(self, request: ModelRequest) -> bool:
        if self._reasoning is None:
            return any(REASONING in reply.extra for reply in own_replies(request, self.source))
        return self._reasoning

    def _learn(self, dialect: Dialect) -> None:
        """Adds to what is known, since other chats may have learnt something meanwhile."""
        if REASONING in dialect.refused:
            self._reasoning = dialect.reasoning
        stale = self._learnt.stale | dialect.stale
        self._learnt = Dialect(
            self.source,
            responses=self._learnt.responses or dialect.responses,
            refused=(self._learnt.refused | dialect.refused) - {REASONING},
            stale=stale if len(stale) <= MAX_STALE else frozenset(),
        )

    def _explained(self, refusals: list[ProviderRefusal], request: ModelRequest) -> ModelError:
        refusal = refusals[-1]
        if refusal.status in (404, 405):  # a gateway may have no Responses API, and the first refusal says more
            refusal = refusals[0]
        pictured = any(isinstance(message, Question) and message.images for message in request.messages)
        return explained(refusal, pictured, self._settings.llm_extra_body)
