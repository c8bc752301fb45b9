"""The way from format 2 to format 3. Each step works on raw JSON, so it outlives the types that it once served."""

from collections.abc import Awaitable, Callable

from bot.store.connection import Batch, Store
from bot.store.migrations.to_3 import approvals, incidents, knowledge, steps, turns, uploads, watches

# All steps read format 2 and share one batch, so no two may rewrite the same value.
STEPS: list[Callable[[Store, Batch], Awaitable[None]]] = [
    approvals.upgrade,
    incidents.upgrade,
    knowledge.upgrade,
    steps.upgrade,
    turns.upgrade,
    uploads.upgrade,
    watches.upgrade,
]


async def upgrade(store: Store, batch: Batch) -> None:
    for step in STEPS:
        await step(store, batch)
