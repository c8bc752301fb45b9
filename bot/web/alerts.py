"""POST /alerts/<token>"""

import asyncio
import contextlib
import logging
from functools import partial
from typing import NamedTuple

from aiohttp import web
from aiohttp.http import HttpProcessingError

from bot import metrics
from bot.display.decoding import decode
from bot.oncall.webhooks import payloads
from bot.oncall.webhooks.addresses import address_of
from bot.oncall.webhooks.payloads import BadBody, Mask, Payload
from bot.store import addresses, alerts
from bot.store.addresses import Address
from bot.store.connection import Batch, NoRoom, Store
from bot.web.pings import ping_routes
from bot.web.server import listening

log = logging.getLogger(__name__)

MAX_BYTES = 2 << 20
MAX_WAITING = 10_000
QUICK_BYTES = 16 << 10  # a larger body would hold up the event loop
STORE_SECONDS = 3
BODY_SECONDS = 30
MAX_KEPT_POSTS = 200  # small ones, while Redis is away


class _KeptPost(NamedTuple):
    """One that Redis could not take. It gets 503 all the same, but Uptime Kuma and most scripts never try again."""

    token: str
    content_type: str
    body: bytes


async def serve_alerts(store: Store, port: tuple[str, int], mask: Mask) -> None:
    kept: asyncio.Queue[_KeptPost] = asyncio.Queue(MAX_KEPT_POSTS)

    async def receive(request: web.Request) -> web.Response:
        sized = request.clone(client_max_size=MAX_BYTES)
        try:
            response = await _take(store, sized, _token(request), mask)
        except (TimeoutError, NoRoom):
            await _keep(kept, sized, _token(request))
            response = _answer(503, "Redis is unreachable or full. Send it again.")
        metrics.count("alert_posts", status=str(response.status))
        return response

    routes = [web.post("/alerts", receive), web.post("/alerts/{token:.*}", receive), *ping_routes(store, mask)]
    async with listening("ALERT_LISTEN", port, *routes):
        while True:
            await _take_kept(store, await kept.get(), mask)


async def _take(store: Store, request: web.Request, token: str, mask: Mask) -> web.Response:
    async with asyncio.timeout(STORE_SECONDS):
        address = await address_of(store, token)
        if not address:
            return _answer(401, "No such address. /alerts new makes one.")
        if await alerts.waiting(store, address.chat) >= MAX_WAITING:
            return _answer(503, f"{MAX_WAITING} alerts are waiting. Send it again.")  # Alertmanager retries no 429
    try:
        payload = await _read(request, address.language, mask)
    except web.HTTPRequestEntityTooLarge:
        return _answer(413, f"The body is over {MAX_BYTES >> 20} MB.")
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        return _answer(400, "The body did not arrive whole.")
    except BadBody as error:
        return _answer(400, str(error))
    async with asyncio.timeout(STORE_SECONDS):
        if await _raise(store, address, payload):
            return _answer(200, "ok")
    return _answer(401, "This address was revoked.")


async def _raise(store: Store, address: Address, payload: Payload) -> bool:
    """False if the address was revoked meanwhile."""
    batch = Batch()
    addresses.expect_unrevoked(batch, address)
    alerts.raise_alerts(batch, address.source, payload.alerts, payload.withheld)
    return await store.commit(batch, keep=300)


async def _keep(kept: asyncio.Queue[_KeptPost], request: web.Request, token: str) -> None:
    tries_again = request.headers.get("User-Agent", "").startswith("Alertmanager")
    is_small = 0 < (request.content_length or 0) < QUICK_BYTES
    if tries_again or not is_small or request.content_type.startswith("multipart/"):
        return
    with contextlib.suppress(
        TimeoutError, ConnectionError, web.RequestPayloadError, web.HTTPException, asyncio.QueueFull
    ):
        async with asyncio.timeout(STORE_SECONDS):
            body = await request.read()
        if len(body) < QUICK_BYTES:  # it may have been packed
            kept.put_nowait(_KeptPost(token, request.content_type, body))


async def _take_kept(store: Store, post: _KeptPost, mask: Mask) -> None:
    """Waits for Redis. If its sender did try again, this is a repeat like any other."""
    try:
        if address := await address_of(store, post.token):
            await _raise(store, address, _read_bytes(post.body, post.content_type, address.language, mask))
    except BadBody as error:
        log.warning("An alert that came while Redis was away cannot be read: %s", error)
    except Exception:  # the port must go on
        log.exception("An alert that came while Redis was away was lost")


def _token(request: web.Request) -> str:
    if token := request.match_info.get("token", "").rstrip("/"):
        return token
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    return bearer.strip() if scheme.lower() == "bearer" else ""


async def _read(request: web.Request, language: str, mask: Mask) -> Payload:
    if request.content_type.startswith("multipart/"):
        async with asyncio.timeout(BODY_SECONDS):
            form = await _multipart(request)
        return await asyncio.to_thread(payloads.read_form, form, language, mask)
    async with asyncio.timeout(BODY_SECONDS):
        body = await request.read()
    read = partial(_read_bytes, body, request.content_type, language, mask)
    return read() if len(body) < QUICK_BYTES else await asyncio.to_thread(read)


def _read_bytes(body: bytes, content_type: str, language: str, mask: Mask) -> Payload:
    return payloads.read(decode(body).text, content_type, language, mask)


async def _multipart(request: web.Request) -> dict[str, str]:
    try:
        fields = await request.post()
    except (ValueError, LookupError, AssertionError, RuntimeError, HttpProcessingError):
        raise BadBody("The form cannot be read. Send JSON or text.") from None
    form = {}
    for name, value in fields.items():
        if isinstance(value, web.FileField):
            with value.file as file:
                value = await asyncio.to_thread(file.read)
        if not isinstance(value, str):
            value = (await asyncio.to_thread(decode, bytes(value))).text
        form[name] = value
    return form


def _answer(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=f"{text}\n")
