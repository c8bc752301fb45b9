"""An optional port. aiohttp's server is slow to import, so this package is loaded only when one is set."""

import contextlib
from collections.abc import AsyncIterator

from aiohttp import web

from bot.settings import SetupError


@contextlib.asynccontextmanager
async def listening(setting: str, address: tuple[str, int], *routes: web.RouteDef) -> AsyncIterator[None]:
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address).start()
        except OSError as error:
            raise SetupError(f"Cannot listen on {setting}: {error.strerror}.") from None
        yield
    finally:
        await runner.cleanup()
