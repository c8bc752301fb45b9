"""The optional ports: the webhook, and /healthz with /metrics."""

import asyncio
import contextlib
import hmac
import logging
from collections.abc import AsyncIterator

from aiohttp import web
from telegram import Bot
from telegram.error import BadRequest, TelegramError

from bot import metrics
from bot.service.services import Services
from bot.settings import SetupError
from bot.store.connection import Store
from bot.telegram.receive import accept
from bot.telegram.updates import KINDS

log = logging.getLogger(__name__)

STORE_SECONDS = 5


async def serve_webhook(services: Services, bot: Bot) -> None:
    settings = services.assistant.settings
    assert settings.telegram_webhook_url
    secret = settings.telegram_webhook_secret

    async def receive(request: web.Request) -> web.Response:
        given = request.headers.get("X-Telegram-Bot-Api-Secret-Token", "")
        if not hmac.compare_digest(given.encode(errors="replace"), secret.encode()):
            return web.Response(status=403)
        try:
            data = dict(await request.json())
        except (ValueError, TypeError):
            return web.Response(status=400, text="expected an update as a JSON object")
        try:
            await asyncio.wait_for(accept(services, bot, data), STORE_SECONDS)
        except TimeoutError:
            return web.Response(status=503)  # Telegram keeps the update and tries again
        return web.Response()

    async def register(url: str) -> None:
        while True:
            try:  # one connection, so that updates arrive in order
                await bot.set_webhook(url, secret_token=secret, allowed_updates=KINDS, max_connections=1)
                return
            except BadRequest as error:
                raise SetupError(f"Telegram refused TELEGRAM_WEBHOOK_URL: {error}") from None
            except TelegramError as error:
                log.warning("The webhook is not registered yet: %s", error)
                await asyncio.sleep(3)

    async with _listening("TELEGRAM_WEBHOOK_LISTEN", settings.telegram_webhook_listen, web.post("/{path:.*}", receive)):
        await register(settings.telegram_webhook_url)
        await asyncio.Future()


async def serve_health(store: Store, address: tuple[str, int]) -> None:
    async def backlog() -> int | None:
        try:
            return int(await asyncio.wait_for(store.get("HLEN", "tickets"), 2))
        except TimeoutError:
            return None

    async def health(_: web.Request) -> web.Response:
        up = await backlog() is not None
        return web.Response(status=200 if up else 503, text="ok\n" if up else "Redis is unreachable\n")

    async def figures(_: web.Request) -> web.Response:
        jobs = await backlog()
        return web.Response(text=metrics.exposition(redis_up=int(jobs is not None), jobs=jobs or 0))

    async with _listening("HEALTH_LISTEN", address, web.get("/healthz", health), web.get("/metrics", figures)):
        await asyncio.Future()


@contextlib.asynccontextmanager
async def _listening(setting: str, address: tuple[str, int], *routes: web.RouteDef) -> AsyncIterator[None]:
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address).start()
        except OSError as error:
            raise SetupError(f"Cannot listen on {setting}: {error.strerror}.") from None
        yield
    finally:
        await runner.cleanup()
