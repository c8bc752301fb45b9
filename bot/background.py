"""Work that nobody waits for, and work that must not hold up the event loop."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
_tasks: set[asyncio.Task[Any]] = set()  # the event loop keeps only weak references


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def compute(work: Callable[[], T], is_heavy: bool) -> T:
    """Heavy work goes to a thread, to keep the event loop free. For light work the hop would cost more."""
    if is_heavy:
        return await asyncio.to_thread(work)
    return work()
