"""python-telegram-bot's HTTP seam on aiohttp, which costs a fraction of the default client's CPU for each call."""

from typing import Any

import aiohttp
import httpx
from telegram.error import NetworkError, TimedOut
from telegram.request import BaseRequest, HTTPXRequest, RequestData

from bot.settings import is_proxied

CONNECT_SECONDS, READ_SECONDS, UPLOAD_SECONDS = 10, 30, 120


def new_request(proxy: str | None) -> BaseRequest:
    if not is_proxied(proxy):
        return _Direct()
    return HTTPXRequest(
        proxy=proxy,
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        pool_timeout=READ_SECONDS,
        media_write_timeout=UPLOAD_SECONDS,
    )


class _Direct(BaseRequest):
    def __init__(self) -> None:
        connector = aiohttp.TCPConnector(limit=256, ssl=httpx.create_ssl_context())  # trusts what the default does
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
        timeout = aiohttp.ClientTimeout(2 * UPLOAD_SECONDS, connect=CONNECT_SECONDS, sock_read=read)
        try:
            async with self._session.request(method, url, data=form, timeout=timeout) as response:
                return response.status, await response.read()
        except TimeoutError:
            raise TimedOut from None
        except aiohttp.ClientError as error:
            raise NetworkError(f"{type(error).__name__}: {error}") from None
