"""Carries a request to a process on another host, and its reply back."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable

from bot.store.connection import Batch, Store

ALIVE_MS = 5000
POLL_SECONDS = 0.05


class HostDown(Exception):
    """The request was not sent."""


class Interrupted(Exception):
    """The request was sent, and no reply came."""


async def ask(store: Store, host: str, request: bytes, timeout: float) -> bytes:
    """The other side works only for as long as this keeps asking, so a cancellation reaches it."""
    id_ = secrets.token_hex(8)
    if not await store.get("EXISTS", f"host:{host}"):
        await asyncio.sleep(1.5)  # after Redis was away, a live host needs a moment to say so again
    wanted = ("SET", f"wanted:{id_}", 1, "PX", ALIVE_MS)
    batch = Batch()
    batch.expect("1", "GET", f"host:{host}")
    batch.add(*wanted)
    batch.add("RPUSH", f"calls:{host}", id_.encode() + b" " + request)
    if not await store.commit(batch, keep=600):
        raise HostDown
    try:
        async with asyncio.timeout(timeout):
            while True:
                await asyncio.sleep(POLL_SECONDS)
                await store.write(wanted)
                reply, alive = await store.read(("GET", f"reply:{id_}"), ("GET", f"host:{host}"))
                if reply:
                    return bytes(reply)
                if not alive:
                    raise Interrupted
    except TimeoutError:
        raise Interrupted from None
    finally:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                await store.write(("DEL", f"wanted:{id_}"), ("DEL", f"reply:{id_}"))


async def serve(store: Store, host: str, answer: Callable[[bytes], Awaitable[bytes]]) -> None:
    async def handle(id_: str, request: bytes) -> None:
        task = None
        try:
            while await store.get("EXISTS", f"wanted:{id_}"):
                task = task or asyncio.ensure_future(answer(request))
                if (await asyncio.wait([task], timeout=0.5))[0]:
                    await store.write(("SET", f"reply:{id_}", task.result(), "EX", 60))
                    return
        finally:
            if task:
                task.cancel()

    async with asyncio.TaskGroup() as group:
        while True:
            await store.write(("SET", f"host:{host}", 1, "PX", ALIVE_MS))
            if popped := await store.patiently(lambda: store.redis.blpop([f"{store.prefix}calls:{host}"], 1)):
                id_, _, request = bytes(popped[1]).partition(b" ")  # type: ignore[arg-type]
                group.create_task(handle(id_.decode(), request))
