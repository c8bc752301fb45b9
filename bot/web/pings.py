"""/ping/<token>, in the forms that Healthchecks takes, so that scripts written for it work."""

import asyncio
import re

from aiohttp import web

from bot.display.decoding import decode
from bot.oncall.heartbeats.pings import JobFailure, heartbeat_of, take_ping
from bot.oncall.webhooks.payloads import Mask
from bot.store.connection import NoRoom, Store

STORE_SECONDS = 3
BODY_SECONDS = 10
MAX_BYTES = 20 << 20  # of a job's output; the rest is not read
KEPT_BYTES = 64 << 10  # from its end. Far more than is shown, so that a secret of many lines is masked whole
SHOWN_LINES = 12
SHOWN_CHARS = 800
_NO_OUTCOME = "start", "log"
_EXIT_CODE = re.compile(r"[0-9]{1,3}")
_UNKNOWN = "No such address. /heartbeat makes one."


def ping_routes(store: Store, mask: Mask) -> list[web.RouteDef]:
    async def receive(request: web.Request) -> web.Response:
        try:
            return await _take(store, request, mask)
        except (TimeoutError, NoRoom):
            return web.Response(status=503, text="Redis is unreachable or full. Send it again.\n")

    return [route("/ping/{path:.*}", receive) for route in (web.get, web.post, web.put)]  # GET brings HEAD


async def _take(store: Store, request: web.Request, mask: Mask) -> web.Response:
    token, _, signal = request.match_info["path"].rstrip("/").partition("/")
    async with asyncio.timeout(STORE_SECONDS):
        if not await heartbeat_of(store, token):
            return web.Response(status=404, text=f"{_UNKNOWN}\n")
    if signal in _NO_OUTCOME:
        return web.Response(text="OK")
    if signal == "fail":
        exit_code = None
    elif not signal:
        exit_code = 0
    elif _EXIT_CODE.fullmatch(signal) and int(signal) <= 255:
        exit_code = int(signal)
    else:
        return web.Response(status=400, text="After the token comes /start, /log, /fail or an exit code to 255.\n")
    failure = None
    if exit_code != 0:
        failure = JobFailure(exit_code, await asyncio.to_thread(_last_lines, await _end_of_body(request), mask))
    async with asyncio.timeout(STORE_SECONDS):
        if not await take_ping(store, token, failure):
            return web.Response(status=404, text=f"{_UNKNOWN}\n")
    return web.Response(text="OK")


async def _end_of_body(request: web.Request) -> bytes:
    """A failure counts even if its output does not arrive whole. Lines that a cut halves are left out."""
    kept = b""
    count = 0
    is_whole = False
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while count <= MAX_BYTES and not is_whole:
                chunk = await request.content.read(KEPT_BYTES)
                count += len(chunk)
                kept = (kept + chunk)[-KEPT_BYTES:]
                is_whole = not chunk
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        is_whole = False
    if count > KEPT_BYTES:
        kept = b"[...]\n" + kept.partition(b"\n")[2]
    if not is_whole:
        kept = kept.rpartition(b"\n")[0] + b"\n[the rest was not read]"
    return kept


def _last_lines(body: bytes, mask: Mask) -> str:
    whole = "\n".join(mask(decode(body).text).strip().splitlines())
    shown = "\n".join(whole.split("\n")[-SHOWN_LINES:])[-SHOWN_CHARS:]
    return shown if shown == whole else f"…{shown}"
