"""A time limit that works on Python 3.10."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

Value = TypeVar("Value")


async def within(seconds: float, work: Awaitable[Value]) -> Value:
    """As asyncio.timeout, which Python 3.10 lacks. Its wait_for raises another error, and can lose a cancellation."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task], timeout=seconds)
        if not task.done():
            raise TimeoutError
        return task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])
