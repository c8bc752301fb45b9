"""The Bot API client."""

import asyncio
import logging
import warnings
from collections.abc import Collection

from telegram import Bot, BotCommand
from telegram.error import InvalidToken, RetryAfter, TelegramError

from bot.display.texts import say
from bot.settings import Settings, SetupError
from bot.telegram.transport import new_request

log = logging.getLogger(__name__)


def new_bot(settings: Settings) -> Bot:
    warnings.filterwarnings("ignore", ".*`retry_after`")  # it will become a timedelta; retry_seconds takes both
    request = new_request(settings.telegram_proxy)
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
            menu = [BotCommand(name, say(language, f"menu_{name}")) for name in commands]
            await bot.set_my_commands(menu, language_code=language or None)
    except TelegramError as error:
        log.warning("The command menu was not updated: %s", error)


def pause_after(error: TelegramError, usual: float) -> float:
    return retry_seconds(error) if isinstance(error, RetryAfter) else usual


def retry_seconds(error: RetryAfter) -> float:
    wait = error.retry_after
    return wait if isinstance(wait, int) else wait.total_seconds()
