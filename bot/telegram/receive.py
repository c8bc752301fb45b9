"""Fetches updates. Telegram hears that one was received only after its effects are in Redis."""

import asyncio
import contextlib
import logging
import warnings
from typing import Any

from telegram import Bot, CallbackQuery, Update
from telegram.error import Conflict, InvalidToken, TelegramError

from bot import background
from bot.chat.exchange import Exchange
from bot.chat.intake import Intake
from bot.settings import Settings, SetupError
from bot.telegram import updates
from bot.telegram.client import new_bot, pause_after

log = logging.getLogger(__name__)

POLL_SECONDS = 20
STALL_SECONDS = 15  # past the poll's own timeout
MAX_STALLS = 3


async def accept(intake: Intake, bot: Bot, data: dict[str, Any]) -> None:
    try:
        update = Update.de_json(data, bot)
        if update.message and update.message.migrate_to_chat_id:
            await intake.team.move_group(update.message.chat_id, update.message.migrate_to_chat_id)
        if incoming := updates.read(update, bot.bot):
            exchange = await intake.receive(incoming)
            if update.callback_query:
                background.spawn(_acknowledge(update.callback_query, exchange))
    except Exception:  # one unreadable update must not hold up all those behind it
        log.exception("Update %s was skipped", data.get("update_id"))


async def _acknowledge(query: CallbackQuery, exchange: Exchange | None) -> None:
    with contextlib.suppress(TelegramError):
        await query.answer(exchange.toast if exchange and exchange.toast else None)
    if exchange and exchange.spent:
        with contextlib.suppress(TelegramError, TypeError):  # TypeError: the message is no longer accessible
            await query.edit_message_reply_markup(None)


async def poll(settings: Settings, intake: Intake, bot: Bot) -> None:
    """Raises SetupError when it cannot go on, so that the process exits and its supervisor takes over."""
    poller = _Poller(settings, intake, bot)
    try:
        await poller.run()
    finally:
        await poller.drop_connection()


class _Poller:
    def __init__(self, settings: Settings, intake: Intake, bot: Bot) -> None:
        self._settings = settings
        self._intake = intake
        self._bot = bot
        self._connection: Bot | None = None  # its own, so that it can be thrown away
        self._may_delete_webhook = True  # only one from before this process: a later one is a successor's
        # Raw updates, because with Bot.get_updates one that cannot be parsed fails its whole batch, for ever.
        warnings.filterwarnings("ignore", "Please use 'Bot.getUpdates'")

    async def run(self) -> None:
        offset = None
        stalls = 0
        failures = 0
        while True:
            try:
                batch = await self._fetch(offset, wait=0 if stalls else POLL_SECONDS)
            except InvalidToken:
                raise SetupError(
                    "Telegram no longer accepts TELEGRAM_BOT_TOKEN. Get a new one from @BotFather."
                ) from None
            except TimeoutError:
                stalls += 1
                if stalls >= MAX_STALLS:
                    raise SetupError(
                        "Polling keeps stalling, even on new connections. Check the network or proxy."
                    ) from None
                log.warning("The poll stalled; connecting afresh")
                await self.drop_connection()
            except TelegramError as error:
                failures += 1
                await self._recover(error, failures)
            else:
                stalls = 0
                failures = 0
                self._may_delete_webhook = False
                for data in batch:
                    await accept(self._intake, self._bot, data)
                # No lasting high-water mark: after a quiet week, Telegram picks the next id at random.
                offset = batch[-1]["update_id"] + 1 if batch else None

    async def drop_connection(self) -> None:
        connection = self._connection
        self._connection = None
        if connection:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await connection.request.shutdown()

    async def _fetch(self, offset: int | None, wait: int) -> list[dict[str, Any]]:
        self._connection = self._connection or new_bot(self._settings)
        parameters = {"offset": offset, "timeout": wait, "allowed_updates": updates.KINDS}
        async with asyncio.timeout(wait + STALL_SECONDS):
            return list(await self._connection.do_api_request("getUpdates", parameters, read_timeout=None))

    async def _recover(self, error: TelegramError, failures: int) -> None:
        log.warning("Polling failed: %s", error)
        if isinstance(error, Conflict) and "webhook" in error.message.lower():
            if self._may_delete_webhook and "terminated" not in error.message.lower():
                with contextlib.suppress(TelegramError):
                    await self._bot.delete_webhook()
                    self._may_delete_webhook = False
            else:
                self._may_delete_webhook = False
                log.warning("Another process has set a webhook, which stays. Stop this one, or restart it to poll.")
        await self.drop_connection()
        await asyncio.sleep(pause_after(error, min(failures / 2, 5)))
