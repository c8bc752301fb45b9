"""POST /alerts/<token>"""

import asyncio
import time
from functools import partial

from aiohttp import web

from bot import metrics
from bot.display.decoding import decode
from bot.oncall.webhooks import payloads
from bot.oncall.webhooks.addresses import address_of
from bot.store.alerts import Feed
from bot.store.connection import NoRoom, Store
from bot.web.server import listening

MAX_BYTES, MAX_WAITING = 2 << 20, 10_000
QUICK_BYTES = 64 << 10  # a larger body would hold up the event loop
STORE_SECONDS, BODY_SECONDS = 3, 30


async def serve_alerts(store: Store, port: tuple[str, int], mask: payloads.Mask) -> None:
    async def receive(request: web.Request) -> web.Response:
        try:
            status, text = await _take(store, request, mask)
        except (TimeoutError, NoRoom):
            status, text = 503, "Redis is unreachable or full. Send it again."
        metrics.count("alert_posts", status=str(status))
        return web.Response(status=status, text=f"{text}\n")

    async with listening("ALERT_LISTEN", port, web.post("/alerts", receive), web.post("/alerts/{token:.*}", receive)):
        await asyncio.Future()


async def _take(store: Store, request: web.Request, mask: payloads.Mask) -> tuple[int, str]:
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    token = request.match_info.get("token", "").rstrip("/") or (bearer.strip() if scheme.lower() == "bearer" else "")
    async with asyncio.timeout(STORE_SECONDS):
        address, waiting = await address_of(store, token)
    if not address:
        return 401, "No such address. /alerts new makes one."
    if request.content_type.startswith("multipart/"):  # as text, Uptime Kuma's would show a monitor's passwords
        return 400, "A form is not read. Send JSON or text."
    if waiting >= MAX_WAITING:
        return 503, f"{MAX_WAITING} alerts are waiting. Send it again."  # Alertmanager does not retry a 429
    try:
        async with asyncio.timeout(BODY_SECONDS):
            body = await request.clone(client_max_size=MAX_BYTES).read()
        read = partial(payloads.read, decode(body).text, request.content_type.endswith("json"), time.time(), mask)
        delivery = read() if len(body) < QUICK_BYTES else await asyncio.to_thread(read)
    except web.HTTPRequestEntityTooLarge:
        return 413, f"The body is over {MAX_BYTES >> 20} MB."
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        return 400, "The body did not arrive whole."
    except payloads.BadBody as error:
        return 400, str(error)
    async with asyncio.timeout(STORE_SECONDS):
        return (200, "ok") if await Feed(store, address.id).accept(delivery) else (401, "This address was revoked.")
