"""Reads server-sent events a packet at a time. The SDK's reader costs more for each event than the whole assembly."""

import asyncio
import codecs
import contextlib
import json
import re
from collections.abc import AsyncIterator
from typing import Any

from bot.provider.errors import stream_error

MAX_EVENT_BYTES = 8 << 20
SLICE_BYTES = 32 << 10  # read between two turns of the event loop
DRAIN_SECONDS = 0.1
DONE: dict[str, Any] = {}  # stands for [DONE], which tells a whole stream from one that was closed
_BLANK_LINE = re.compile(rb"\n\r?\n")


async def events(packets: AsyncIterator[bytes]) -> AsyncIterator[list[Any]]:
    """Yields the JSON values that each packet completes. Raises ValueError for a malformed one."""
    pending, instead, streamed = bytearray(), b"", False
    async for packet in _sliced(packets):
        pending += packet
        if len(pending) > MAX_EVENT_BYTES:
            raise ValueError("an event has no end")
        instead = b"" if streamed else (instead + packet)[:2000]
        if not _BLANK_LINE.search(pending, max(0, len(pending) - len(packet) - 2)):
            continue
        *blocks, rest = _BLANK_LINE.split(pending)
        pending = bytearray(rest)
        texts = [text for block in blocks if (text := _data(block))]
        streamed = streamed or bool(texts)
        if "[DONE]" in texts:
            yield [*map(json.loads, texts[: texts.index("[DONE]")]), DONE]
            break
        yield [*map(json.loads, texts)]
    if not streamed and (text := instead.decode(errors="replace").strip()):  # an error with status 200, or a web page
        raise stream_error(f"the reply was no event stream: {text}")
    with contextlib.suppress(TimeoutError):  # only a response that was read to its end leaves its connection usable
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in packets:
                pass


async def _sliced(packets: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Reading what is already buffered never waits, so a fast stream would keep the loop from every other chat."""
    unbroken = 0
    async for packet in packets:
        for start in range(0, len(packet), SLICE_BYTES):
            yield (part := packet[start : start + SLICE_BYTES])
            if (unbroken := unbroken + len(part)) >= SLICE_BYTES:
                unbroken = await asyncio.sleep(0, 0)
    yield b"\n\n"


def _data(block: bytes) -> str:
    lines = (line[5:] for line in block.removeprefix(codecs.BOM_UTF8).splitlines() if line.startswith(b"data:"))
    return b"\n".join(lines).decode(errors="replace").strip()
