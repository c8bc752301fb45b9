"""Takes updates on a port, in place of polling."""

import asyncio
import hmac
import logging

from aiohttp import web
from telegram import Bot
from telegram.error import BadRequest, TelegramError

from bot.chat.intake import Intake
from bot.settings import Settings, SetupError
from bot.telegram.receive import accept
from bot.telegram.updates import KINDS
from bot.web.server import listening

log = logging.getLogger(__name__)

STORE_SECONDS = 5


async def serve_webhook(settings: Settings, intake: Intake, bot: Bot) -> None:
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
            async with asyncio.timeout(STORE_SECONDS):
                await accept(intake, bot, data)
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

    async with listening("TELEGRAM_WEBHOOK_LISTEN", settings.telegram_webhook_listen, web.post("/{path:.*}", receive)):
        await register(settings.telegram_webhook_url)
        await asyncio.Future()
