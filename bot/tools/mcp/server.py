"""One MCP server, kept connected by a task of its own: the SDK's client must be entered and left in one task."""

import asyncio
import contextlib
import itertools
import logging
import tempfile
from typing import TextIO

import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from bot.tools.mcp.config import ServerConfig

log = logging.getLogger(__name__)

START_SECONDS, CHECK_SECONDS = 60, 15  # npx and uvx may have to download the server first
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0


class Server:
    def __init__(self, name: str, config: ServerConfig, longest_call: float) -> None:
        self.name, self.config, self._longest_call = name, config, longest_call
        self.tools: dict[str, types.Tool] = {}  # as last listed; kept while it is down
        self.client: Client | None = None
        self.problem = "it is still starting"
        self.settled = asyncio.Event()  # an attempt to connect has ended, either way
        self.doubted = asyncio.Event()  # a call went wrong, so check now
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._keep_connected())

    async def stop(self) -> None:
        task, self._task = self._task, None
        if task and task.cancel():
            await asyncio.wait([task])

    async def _keep_connected(self) -> None:
        self._pause = FIRST_PAUSE
        while True:
            self.settled.clear()
            with tempfile.TemporaryFile("w+", errors="replace") as stderr:
                try:
                    await self._stay_connected(stderr)
                except* Exception as errors:
                    stderr.seek(0)
                    self.problem = ": ".join([_cause(errors), *stderr.read().strip().splitlines()[-1:]])
            self.client = None
            self.settled.set()
            if not self._task:  # the SDK loses a cancellation that meets an error of its own
                return
            log.warning("The MCP server %s is down (%s). Trying again in %g s.", self.name, self.problem, self._pause)
            await asyncio.sleep(self._pause)
            self._pause = min(2 * self._pause, LONGEST_PAUSE)

    async def _stay_connected(self, stderr: TextIO) -> None:
        async with asyncio.timeout(START_SECONDS) as limit, contextlib.AsyncExitStack() as stack:
            if self.config.url:
                http = httpx2.AsyncClient(
                    headers=self.config.headers, timeout=None, event_hooks={"response": [_on_401]}
                )
                transport = streamable_http_client(self.config.url, http_client=await stack.enter_async_context(http))
            else:
                transport = stdio_client(StdioServerParameters(**self.config.model_dump()), stderr)
            client = await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))
            for checks in itertools.count():  # listing the tools also shows that it is alive
                pages = [await client.list_tools()]
                while cursor := pages[-1].next_cursor:
                    pages.append(await client.list_tools(cursor=cursor))
                self.client, self.tools = client, {tool.name: tool for page in pages for tool in page.tools}
                self._pause = FIRST_PAUSE if checks else self._pause
                self.settled.set()
                stderr.truncate(stderr.seek(0))
                limit.reschedule(asyncio.get_running_loop().time() + 2 * CHECK_SECONDS + self._longest_call)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.doubted.wait(), CHECK_SECONDS)
                self.doubted.clear()


async def _on_401(response: httpx2.Response) -> None:
    if response.status_code == 401:  # the SDK would not say which status it was
        raise PermissionError('HTTP 401: check its "headers"')


def _cause(error: BaseException) -> str:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error) or type(error).__name__
