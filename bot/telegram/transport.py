"""python-telegram-bot's HTTP seam on aiohttp, which costs a fraction of the default client's CPU for each call."""

from functools import cache
from typing import Any

import aiohttp
import httpx
from telegram.error import NetworkError, TimedOut
from telegram.request import BaseRequest, HTTPXRequest, RequestData

from bot.network import building_a_client, is_proxied

CONNECT_SECONDS, READ_SECONDS, WRITE_SECONDS = 10, 30, 120
_ssl_context = cache(httpx.create_ssl_context)  # trusts what the default client does


def new_request(proxy: str | None) -> BaseRequest:
    with building_a_client():
        if not is_proxied(proxy):
            return _Direct()
        return _Proxied(proxy=proxy, connect_timeout=CONNECT_SECONDS, read_timeout=READ_SECONDS, pool_timeout=None)


def _genuine(method: str, status: int, body: bytes) -> tuple[int, bytes]:
    """A gateway's 401 or 403 says nothing about the token or the chat, so it counts as an outage."""
    if method == "POST" and status != 413 and b'"ok"' not in body:
        raise NetworkError(f"something other than Telegram answered, with status {status}")
    return status, body


class _Proxied(HTTPXRequest):
    async def do_request(self, url: str, method: str, *arguments: Any, **options: Any) -> tuple[int, bytes]:
        return _genuine(method, *await super().do_request(url, method, *arguments, **options))


class _Direct(BaseRequest):
    def __init__(self) -> None:
        connector = aiohttp.TCPConnector(limit=256, ssl=_ssl_context())
        self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    @property
    def read_timeout(self) -> float:
        return READ_SECONDS

    async def initialize(self) -> None:
        """The session is ready as it is made."""

    async def shutdown(self) -> None:
        await self._session.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = BaseRequest.DEFAULT_NONE,
        write_timeout: Any = None,
        connect_timeout: Any = None,
        pool_timeout: Any = None,
    ) -> tuple[int, bytes]:
        form = None
        if request_data:
            form = aiohttp.FormData(request_data.json_parameters, quote_fields=False)
            for field, (name, content, kind) in (request_data.multipart_data or {}).items():
                form.add_field(field, content, filename=name, content_type=kind)
        read = READ_SECONDS if read_timeout is BaseRequest.DEFAULT_NONE else read_timeout
        write = write_timeout if isinstance(write_timeout, int) else WRITE_SECONDS
        timeout = aiohttp.ClientTimeout(write + (read or 0), connect=CONNECT_SECONDS, sock_read=read)
        try:
            async with self._session.request(method, url, data=form, timeout=timeout) as response:
                return _genuine(method, response.status, await response.read())
        except TimeoutError:
            raise TimedOut from None
        except aiohttp.ClientError as error:
            raise NetworkError(f"{type(error).__name__}: {error}") from None
