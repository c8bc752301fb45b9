"""Reads server-sent events a packet at a time. The SDK's reader costs more for each event than the whole assembly."""

import asyncio
import codecs
import contextlib
import json
import re
from collections.abc import AsyncIterator
from typing import Any

from bot.provider.errors import stream_error

MAX_EVENT_BYTES = 16 << 20
DRAIN_SECONDS = 0.1


async def events(packets: AsyncIterator[bytes]) -> AsyncIterator[list[Any]]:
    """Yields the JSON values that each packet completes. Raises ValueError for a malformed one."""
    pending, instead, streamed, done = b"", b"", False, False
    while not done:
        packet = await anext(packets, None)
        *blocks, pending = re.split(rb"\r?\n\r?\n", pending + (b"\n\n" if packet is None else packet))
        if len(pending) > MAX_EVENT_BYTES:
            raise ValueError("an event has no end")
        texts = [text for block in blocks if (text := _data(block))]
        streamed = streamed or bool(texts)
        instead = b"" if streamed else (instead + (packet or b""))[:2000]
        done = packet is None or "[DONE]" in texts
        yield [json.loads(text) for text in texts[: texts.index("[DONE]") if "[DONE]" in texts else None]]
    if text := instead.decode(errors="replace").strip():  # an error with status 200, or a web page
        raise stream_error(f"the reply was no event stream: {text}")
    with contextlib.suppress(TimeoutError):  # only a response that was read to its end leaves its connection usable
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in packets:
                pass


def _data(block: bytes) -> str:
    lines = (line[5:] for line in block.removeprefix(codecs.BOM_UTF8).splitlines() if line.startswith(b"data:"))
    return b"\n".join(lines).decode(errors="replace").strip()
