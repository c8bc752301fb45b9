"""/healthz and /metrics"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from bot import metrics
from bot.store.connection import Store
from bot.store.work import backlog
from bot.web.server import listening


async def serve_health(store: Store, address: tuple[str, int]) -> None:
    async def health(_: web.Request) -> web.Response:
        trouble, _detail = await store.trouble()
        return web.Response(status=503 if trouble else 200, text=f"Redis is {trouble}\n" if trouble else "ok\n")

    async def figures(_: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(2):
                jobs = await backlog(store)
        except TimeoutError:
            jobs = None
        return web.Response(text=generate_latest(_Figures(jobs)).decode())

    async with listening("HEALTH_LISTEN", address, web.get("/healthz", health), web.get("/metrics", figures)):
        await asyncio.Future()


@dataclass
class _Figures:
    jobs: int | None

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("pocketops_redis_up", "Whether Redis answers", int(self.jobs is not None))
        yield GaugeMetricFamily("pocketops_jobs", "Jobs waiting or under way", self.jobs or 0)
        for name, series in metrics.counts.items():
            family = CounterMetricFamily(f"pocketops_{name}", f"This process's {name.replace('_', ' ')}")
            for labels, value in series.items():
                family.add_sample(f"{family.name}_total", dict(labels), value)
            yield family
