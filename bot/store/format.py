"""The version of what is stored, and the way up from each older one."""

from bot.settings import SetupError
from bot.store.connection import Batch, Store
from bot.store.migrations import to_2, to_3

FORMAT = 3
_UPGRADES = {1: to_2.upgrade, 2: to_3.upgrade}


async def open_data(store: Store) -> None:
    while (stored := await check_format(store)) < FORMAT:
        batch = Batch()
        batch.drains = True  # a full Redis must not keep the bot from starting, and so from draining it
        batch.expect(stored, "GET", "format")
        await _UPGRADES[stored](store, batch)
        batch.add("SET", "format", stored + 1)
        await store.commit(batch)


async def check_format(store: Store) -> int:
    await store.open()
    await store.write(("SETNX", "format", FORMAT))
    if (stored := int(await store.get("GET", "format"))) > FORMAT:
        raise SetupError(f"Redis holds data in format {stored}, from a newer Pocketops. Upgrade this one.")
    return stored
