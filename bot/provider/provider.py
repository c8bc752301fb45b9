"""The configured model, with retries and the fallback, and speech to text."""

import asyncio
import logging
import random
import time

import aiohttp
import openai

from bot.agent.events import Emit
from bot.agent.messages import Reply
from bot.agent.model import ModelError, ModelRequest
from bot.display.blocks import well_formed
from bot.masking import Secrets
from bot.provider.endpoint import Endpoint, connect
from bot.provider.errors import broken_connection, model_error
from bot.settings import Settings

log = logging.getLogger(__name__)

BACKOFF = (0.5, 1, 2, 4, 8)  # seconds before each retry
RETRIES_BEFORE_FALLBACK = 2


class Provider:
    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self._settings = settings
        self._secrets = secrets
        self.endpoints: list[Endpoint] = []
        if settings.llm_api_key:
            self.endpoints.append(Endpoint(settings))
        if settings.llm_api_key and settings.llm_fallback_model:
            self.endpoints.append(Endpoint(settings.as_fallback()))

    async def aclose(self) -> None:
        for endpoint in self.endpoints:
            await endpoint.client.close()

    async def reply(self, request: ModelRequest, emit: Emit) -> Reply:
        if not self.endpoints:
            raise ModelError("no_key")
        errors: list[ModelError] = []
        for endpoint in self.endpoints:
            backoff = BACKOFF if endpoint is self.endpoints[-1] else BACKOFF[:RETRIES_BEFORE_FALLBACK]
            try:
                return await self._retrying(endpoint, backoff, request, emit)
            except ModelError as error:
                if error.kind == "overflow":
                    raise
                errors.append(error)
        raise self._masked(errors[0])

    async def transcribe(self, name: str, audio: bytes) -> str:
        settings = self._settings
        assert settings.transcribe_base_url
        key = settings.key_for(settings.transcribe_base_url, settings.transcribe_api_key)
        async with connect(settings.transcribe_base_url, key, settings.llm_proxy) as client:
            try:
                heard = await client.with_options(max_retries=2, timeout=60).audio.transcriptions.create(
                    file=(name, audio), model=settings.transcribe_model
                )
            except openai.APIError as error:
                raise self._masked(model_error(error)) from None
            except aiohttp.ClientError as error:
                raise self._masked(broken_connection(error)) from None
        return well_formed(heard if isinstance(heard, str) else heard.text or "").strip()

    async def _retrying(
        self, endpoint: Endpoint, backoff: tuple[float, ...], request: ModelRequest, emit: Emit
    ) -> Reply:
        deadline = time.monotonic() + 1.5 * self._settings.llm_timeout  # room to retry one full silence
        waits = iter(backoff)
        while True:
            try:
                return await endpoint.reply(request, emit)
            except ModelError as error:
                log.warning("%s failed: %s", endpoint.source, error)
                wait = next(waits, None)
                if error.kind != "unavailable" or wait is None:
                    raise
                wait = max(error.retry_after, wait * random.uniform(0.75, 1.25))
                if time.monotonic() + wait > deadline:
                    raise
            await asyncio.sleep(wait)

    def _masked(self, error: ModelError) -> ModelError:
        return ModelError(error.kind, self._secrets.mask(error.detail), setting=error.setting)
