"""Calls HEARTBEAT_URL while the bot can work, so that an outside monitor notices when it cannot."""

import asyncio
import logging
import time

import aiohttp

from bot.chat.messenger import Messenger
from bot.store.connection import Store

log = logging.getLogger(__name__)

CALL_SECONDS = 10


async def report_forever(url: str, seconds: float, store: Store, messenger: Messenger) -> None:
    logged = ""
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=CALL_SECONDS), trust_env=True) as session:
        while True:
            began = time.monotonic()
            fault = await _own_fault(store, messenger) or await _call(session, url)
            if fault and fault != logged:
                log.warning("No heartbeat reached HEARTBEAT_URL: %s", fault)
            logged = fault
            await asyncio.sleep(began + seconds - time.monotonic())


async def _own_fault(store: Store, messenger: Messenger) -> str:
    if not await messenger.answers():
        return "Telegram does not answer"
    trouble, _ = await store.trouble()
    return f"Redis is {trouble}" if trouble else ""


async def _call(session: aiohttp.ClientSession, url: str) -> str:
    """Returns what went wrong. The errors' own words would quote the address, which is a secret."""
    try:
        async with session.get(url) as response:
            return "" if response.ok else f"it answered HTTP {response.status}"
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return f"the call failed with {type(error).__name__}"
