"""A Prometheus-compatible query API. The paths are fixed here, since on some servers even a GET can delete."""

import asyncio
import json
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import aiohttp

from bot.agent.tools import TimedOut, ToolError
from bot.masking import secrets_in
from bot.settings import SetupError
from bot.tools.metrics.series import TimeSeries, read_series

MAX_BYTES = 8 << 20  # about 200 series over a range
MAX_WORDS = 500  # characters of one warning or error

_SERIES_LEFT_OUT = re.compile("mix of|missing|malformed|incompatible|ignor|omit|drop")
_ADVICE = {
    401: "The owner gives a login in METRICS_URL, or a token or tenant in METRICS_HEADERS.",
    403: "The owner gives a login in METRICS_URL, or a token or tenant in METRICS_HEADERS.",
    429: "It is limiting requests. Wait, or ask for less.",
}


@dataclass(frozen=True)
class QueryReply:
    series: list[TimeSeries]
    remarks: list[str]  # the server's warnings and notes
    partial: bool


class Prometheus:
    def __init__(self, url: str, seconds: float, headers: Mapping[str, str]) -> None:
        self._url = urlsplit(url)
        self._seconds = seconds
        self._headers = headers
        if "@" in self._url.netloc and "authorization" in map(str.lower, headers):
            raise SetupError("METRICS_URL has a login, and METRICS_HEADERS has an Authorization. Keep one.")
        settings = [*headers.items(), *parse_qsl(self._url.query)]
        self.secrets = [secret for name, value in settings for secret in secrets_in(name, value)]

    async def at(self, query: str, time: float) -> QueryReply:
        reply = await self._ask("POST", "query", {"query": query, "time": time})
        return await asyncio.to_thread(_found, reply)

    async def over(self, query: str, start: float, end: float, step: int) -> QueryReply:
        reply = await self._ask("POST", "query_range", {"query": query, "start": start, "end": end, "step": step})
        return await asyncio.to_thread(_found, reply)

    async def names(self, since: float) -> list[str]:
        reply = await self._ask("GET", "label/__name__/values", {"start": max(0, int(since))})
        return [str(name) for name in reply.get("data") or []]

    async def _ask(self, method: str, path: str, arguments: dict[str, Any]) -> dict[str, Any]:
        url = self._url._replace(path=f"{self._url.path.rstrip('/')}/api/v1/{path}").geturl()
        place: dict[str, Any] = {"params": arguments} if method == "GET" else {"data": arguments}
        request = aiohttp.request(method, url, headers=self._headers, allow_redirects=False, **place)
        try:
            async with asyncio.timeout(self._seconds), request as response:
                body = await _body(response)
        except TimeoutError:
            raise TimedOut(f"no metrics came in {self._seconds:g} s. Ask for less.") from None
        except aiohttp.ClientError as error:  # its own words may hold the URL
            raise ToolError(f"the metrics server cannot be reached ({type(error).__name__}).") from None
        return await asyncio.to_thread(_successful, response.status, body)


async def _body(response: aiohttp.ClientResponse) -> bytearray:
    body = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        body += chunk
        if len(body) > MAX_BYTES:
            raise ToolError(f"the result is over {MAX_BYTES >> 20} MB. Add labels, sum by (…) or topk().")
    return body


def _successful(status: int, body: bytearray) -> dict[str, Any]:
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        reply = None
    if isinstance(reply, dict) and reply.get("status") == "success":
        return reply
    if isinstance(reply, dict) and reply.get("error"):
        raise ToolError(f"the metrics server refused this: {_words(reply['error'])} {_ADVICE.get(status, '')}".strip())

    said = _words(re.sub(r"<[^<>]*>", " ", body[:5000].decode(errors="replace"))) or "no words"
    usual = "It is failing or overloaded." if status >= 500 else "Check the path in METRICS_URL."
    raise ToolError(f"the metrics server gave HTTP {status} and no metrics ({said}). {_ADVICE.get(status, usual)}")


def _found(reply: dict[str, Any]) -> QueryReply:
    try:
        series = read_series(reply["data"])
        warnings = [_words(warning) for warning in reply.get("warnings") or []]
        notes = [_words(note) for note in reply.get("infos") or []]
    except (LookupError, TypeError, ValueError, AttributeError):
        raise ToolError("the result is not numbers. Ask for a vector or a scalar.") from None
    partial = bool(reply.get("isPartial")) or any(map(_means_partial, warnings))
    return QueryReply(series, warnings + notes, partial)


def _means_partial(warning: str) -> bool:
    """PromQL's own remarks are about the query. Any other warning is about data that could not be read."""
    if warning.startswith("PromQL info"):
        return False
    if warning.startswith("PromQL warning"):
        return bool(_SERIES_LEFT_OUT.search(warning))
    return True


def _words(said: object) -> str:
    """Cut between words, since half a secret would not be masked."""
    return textwrap.shorten(str(said)[: 10 * MAX_WORDS], MAX_WORDS, placeholder=" …", break_on_hyphens=False)
