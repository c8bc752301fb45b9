"""Trials of the outside services, for `setup` and `doctor`. Each raises SetupError with the cause and the fix."""

import contextlib

from bot.agent.events import ignore
from bot.agent.messages import Output, Question
from bot.agent.model import ModelError, ModelRequest
from bot.agent.tools import ToolError, tool_of
from bot.assistant.answers import advice
from bot.data.sql.hiding.patterns import proposal
from bot.masking import Secrets
from bot.provider.provider import Provider
from bot.settings import Settings, SetupError
from bot.telegram.client import new_bot, sign_in
from bot.wiring.machine import open_machine


async def try_token(settings: Settings) -> tuple[str, bool]:
    """The bot's username, and whether it hears all of a group's messages."""
    if not settings.telegram_bot_token:
        raise SetupError("TELEGRAM_BOT_TOKEN is not set. Get one from @BotFather, then run `pocketops setup`.")
    bot = new_bot(settings)
    try:
        await sign_in(bot, patiently=False)
        return bot.username, bool(bot.can_read_all_group_messages)
    finally:
        await bot.request.shutdown()


async def try_database(settings: Settings) -> list[str]:
    """Entries for DATABASE_HIDE, for the columns that look personal."""
    secrets = Secrets(settings)
    async with open_machine(settings, secrets) as here:
        if problem := (await here.databases.check("main")).problem:
            raise SetupError(secrets.mask_known(problem))
        catalog = here.databases.catalogs.get("main")
        try:
            return proposal(await catalog.columns(), settings.database_hide) if catalog else []
        except ToolError as error:
            raise SetupError(secrets.mask_known(f"Its tables cannot be listed: {error}")) from None


async def try_model(settings: Settings) -> bool:
    """Whether the first model, with no fallback, makes a tool call and takes its result."""

    def read_clock() -> str:
        """Read the server's clock."""
        return "12:00"

    alone = settings.model_copy(update={"llm_fallback_model": ""})
    question = Question("What time is it on the server? Call read_clock.")
    request = ModelRequest("Use your tool.", [question], [tool_of(read_clock).spec])
    async with contextlib.aclosing(Provider(alone, Secrets(settings))) as provider:
        try:
            reply = await provider.reply(request, ignore)
            if reply.calls:
                outputs = [Output(call.id, read_clock()) for call in reply.calls]
                await provider.reply(ModelRequest(request.system, [question, reply, *outputs], request.tools), ignore)
        except ModelError as error:
            raise SetupError(advice(error, "en")) from None
    return bool(reply.calls)
