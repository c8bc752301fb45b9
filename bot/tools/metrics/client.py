"""A Prometheus-compatible query API. The paths are fixed here, since on some servers even a GET can delete."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from bot.agent.tools import TimedOut, ToolError
from bot.display.blocks import clip

MAX_BYTES = 8 << 20  # about 200 series over a range
Labels = dict[str, str]


@dataclass(frozen=True)
class Series:
    name: str  # as PromQL writes it, with its labels
    labels: Labels
    points: list[tuple[float, float]]  # time, value


class Prometheus:
    def __init__(self, url: str, seconds: float) -> None:
        self._url, self._seconds = URL(url), seconds
        self.secrets = [self._url.password or "", self._url.raw_password or ""]

    async def query(self, query: str, **times: float) -> tuple[list[Series], bool]:
        """At a `time`, or from `start` to `end` by `step`. Also says whether the server warned of a partial result."""
        reply = await self._ask("query_range" if "step" in times else "query", {"query": query, **times})
        try:
            result = reply["data"]["result"]
            found = [{"value": result}] if reply["data"]["resultType"] == "scalar" else result
            return [_series(each) for each in found], bool(reply.get("warnings") or reply.get("isPartial"))
        except (LookupError, TypeError, ValueError, AttributeError):
            raise ToolError("the result is not plain numbers. For a histogram, use histogram_quantile().") from None

    async def names(self, since: float) -> list[str]:
        return list((await self._ask("label/__name__/values", {"start": int(since)}, "GET"))["data"])

    async def _ask(self, path: str, arguments: dict[str, Any], method: str = "POST") -> Any:
        url, body = (self._url / "api/v1" / path).with_query(self._url.query), bytearray()
        place: dict[str, Any] = {"params" if method == "GET" else "data": arguments}
        try:
            async with (
                asyncio.timeout(self._seconds),
                aiohttp.request(method, url, allow_redirects=False, **place) as got,
            ):
                async for chunk in got.content.iter_chunked(1 << 16):
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise ToolError(f"the result is over {MAX_BYTES >> 20} MB. Add labels, sum by (…) or topk().")
        except TimeoutError:
            raise TimedOut(f"no metrics came in {self._seconds:g} s. Ask for less.") from None
        except aiohttp.ClientError as error:  # its own words may hold the URL
            raise ToolError(f"the metrics server cannot be reached ({type(error).__name__}).") from None
        try:
            reply = await asyncio.to_thread(json.loads, body)
            if reply["status"] == "success" and reply["data"] is not None:
                return reply
            raise ToolError(f"the metrics server refused this: {clip(str(reply['error']), 500)}")
        except (LookupError, TypeError, ValueError, RecursionError):
            raise ToolError(f"METRICS_URL gave HTTP {got.status} and no metrics. Check its path and login.") from None


def _series(found: dict[str, Any]) -> Series:
    labels = dict(found.get("metric", {}))
    metric = labels.pop("__name__", "")
    inside = ",".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in sorted(labels.items()))
    points = [(float(at), float(value)) for at, value in found.get("values") or [found["value"]]]
    return Series(f"{metric}{{{inside}}}" if inside else metric or "value", labels, points)
