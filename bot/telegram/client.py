"""The Bot API client."""

import asyncio
import logging
import ssl
import warnings
from collections.abc import Collection
from functools import cache
from typing import Any

import httpx
from telegram import Bot, BotCommand
from telegram.error import InvalidToken, NetworkError, RetryAfter, TelegramError
from telegram.request import HTTPXRequest

from bot.chat.feature import menu_text
from bot.network import building_a_client
from bot.settings import Settings, SetupError

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
READ_SECONDS = 30
UPLOAD_SECONDS = 120


class _Request(HTTPXRequest):
    async def do_request(self, url: str, method: str, *arguments: Any, **options: Any) -> tuple[int, bytes]:
        """A gateway's 401 or 403 says nothing about the token or the chat, so it counts as an outage."""
        status, body = await super().do_request(url, method, *arguments, **options)
        if method == "POST" and status != 413 and b'"ok"' not in body:
            raise NetworkError(f"something other than Telegram answered, with status {status}")
        return status, body


@cache
def _trusted() -> ssl.SSLContext:
    """One for all clients, since loading the authorities takes a megabyte and holds up the loop."""
    return httpx.create_ssl_context()


def new_bot(settings: Settings) -> Bot:
    warnings.filterwarnings("ignore", ".*`retry_after`")  # it will become a timedelta; retry_seconds takes both
    with building_a_client():
        request = _Request(
            proxy=settings.telegram_proxy,
            connect_timeout=CONNECT_SECONDS,
            read_timeout=READ_SECONDS,
            write_timeout=READ_SECONDS,
            media_write_timeout=UPLOAD_SECONDS,
            pool_timeout=None,
            httpx_kwargs={"verify": _trusted()},
        )
    return Bot(
        settings.telegram_bot_token,
        base_url=f"{settings.telegram_api_url}/bot",
        base_file_url=f"{settings.telegram_api_url}/file/bot",
        request=request,
        get_updates_request=request,
    )


async def sign_in(bot: Bot, patiently: bool = True) -> None:
    while True:
        try:
            return await bot.initialize()
        except InvalidToken:
            raise SetupError("Telegram rejected TELEGRAM_BOT_TOKEN. Get the token from @BotFather.") from None
        except TelegramError as error:
            fault = f"Cannot reach Telegram ({error}). If it is blocked here, set TELEGRAM_PROXY."
            if not patiently:
                raise SetupError(fault) from None
            log.warning(fault)
        await asyncio.sleep(3)


async def publish_menu(bot: Bot, commands: Collection[str]) -> None:
    try:
        for language in ("", "zh"):
            menu = [BotCommand(name, menu_text(language, name)) for name in commands]
            await bot.set_my_commands(menu, language_code=language or None)
    except TelegramError as error:
        log.warning("The command menu was not updated: %s", error)


def pause_after(error: TelegramError, usual: float) -> float:
    return retry_seconds(error) if isinstance(error, RetryAfter) else usual


def retry_seconds(error: RetryAfter) -> float:
    wait = error.retry_after
    return wait if isinstance(wait, int) else wait.total_seconds()
