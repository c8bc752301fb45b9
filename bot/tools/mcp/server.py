"""One MCP server, kept connected by a task of its own: the SDK's client must be entered and left in one task."""

import asyncio
import contextlib
import logging
import os
import tempfile
from typing import Any, TextIO

import httpx2
from mcp import Client, SessionNotFoundError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from bot.tools.mcp.config import ServerConfig

log = logging.getLogger(__name__)

START_SECONDS = 60  # npx and uvx may have to download the server first
CHECK_SECONDS = 15
DRAIN_SECONDS = 3
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 60.0
MAX_EVENT_BYTES = 32 << 20  # the SDK's 1 MB is less than a screenshot
STDERR_BYTES = 4000


class McpServer:
    def __init__(self, name: str, config: ServerConfig, longest_call: float) -> None:
        self.name = name
        self.config = config
        self.tools: dict[str, types.Tool] = {}  # as last listed; kept while it is down
        self.client: Client | None = None
        self.problem = "it is still starting"
        self.settled = asyncio.Event()  # an attempt to connect has ended, either way
        self._longest_call = longest_call
        self._doubted = asyncio.Event()
        self._has_expired = False
        self._calls = 0
        self._idle = asyncio.Event()
        self._pause = FIRST_PAUSE
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        if not self._task:
            self._task = asyncio.create_task(self._keep_connected())

    async def stop(self) -> None:
        task = self._task
        self._task = None
        if task and task.cancel():
            await asyncio.wait([task])

    async def call(self, client: Client, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        self._calls += 1
        self._idle.clear()
        try:
            return await client.call_tool(tool, arguments)
        finally:
            self._calls -= 1
            if not self._calls:
                self._idle.set()

    def doubt(self) -> None:
        """A call went wrong, so check the server now."""
        self._doubted.set()

    def renew(self, expired: Client) -> None:
        """Starts a new session. Several calls may report the same expired one."""
        if self.client is expired:
            self.client = None
            self._has_expired = True
            self.problem = "its session expired, and a new one is still starting"
            self.settled.clear()
            self._doubted.set()

    async def _keep_connected(self) -> None:
        while True:
            self.settled.clear()
            problem = await self._connection()
            self.client = None
            if problem:
                self.problem = problem
                self.settled.set()
            if not self._task:  # the SDK loses a cancellation that meets an error of its own
                return
            if problem:
                log.warning("The MCP server %s is down (%s). Trying again in %g s.", self.name, problem, self._pause)
                await asyncio.sleep(self._pause)
                self._pause = min(2 * self._pause, LONGEST_PAUSE)

    async def _connection(self) -> str:
        """Lasts as long as one connection does. Returns why it ended, or "" if its session only expired."""
        self._has_expired = False
        self._doubted.clear()
        with tempfile.TemporaryFile("w+", errors="replace") as stderr:
            try:
                await self._stay_connected(stderr)
            except Exception as error:
                if not self._has_expired:
                    return ": ".join(filter(None, [_cause(error), _last_line(stderr)]))
        return ""

    async def _stay_connected(self, stderr: TextIO) -> None:
        async with asyncio.timeout(START_SECONDS) as limit, contextlib.AsyncExitStack() as stack:
            client = await self._connect(stack, stderr)
            self.tools = await _list_tools(client)
            self.client = client
            self.settled.set()
            while not self._has_expired:
                stderr.seek(0)
                stderr.truncate()
                limit.reschedule(asyncio.get_running_loop().time() + 2 * CHECK_SECONDS + self._longest_call)
                await _wait(self._doubted, CHECK_SECONDS)
                self._doubted.clear()
                await self._check(client)
            if self._calls:  # each must hear for itself that it did not run, or its outcome would be unknown
                await _wait(self._idle, DRAIN_SECONDS)

    async def _check(self, client: Client) -> None:
        """Listing the tools also shows that the server is alive."""
        if self._has_expired:
            return
        try:
            self.tools = await _list_tools(client)
        except SessionNotFoundError:
            self.renew(client)
        else:
            self._pause = FIRST_PAUSE

    async def _connect(self, stack: contextlib.AsyncExitStack, stderr: TextIO) -> Client:
        config = self.config
        if config.url:
            # The SDK takes headers only on a client. Each call has a deadline of its own.
            http = httpx2.AsyncClient(headers=config.headers, timeout=None, event_hooks={"response": [_on_401]})
            await stack.enter_async_context(http)
            transport = streamable_http_client(config.url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES)
        else:
            program = StdioServerParameters(command=config.command, args=config.args, env=config.env, cwd=config.cwd)
            transport = stdio_client(program, stderr)
        return await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def _list_tools(client: Client) -> dict[str, types.Tool]:
    tools = {}
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            tools[tool.name] = tool
        cursor = page.next_cursor
        if not cursor:
            return tools


async def _on_401(response: httpx2.Response) -> None:
    if response.status_code == 401:  # the SDK would not say which status it was
        raise PermissionError('HTTP 401: check its "headers"')


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _last_line(stderr: TextIO) -> str:
    size = os.fstat(stderr.fileno()).st_size
    end = os.pread(stderr.fileno(), STDERR_BYTES, max(0, size - STDERR_BYTES))
    return end.decode(errors="replace").strip().rpartition("\n")[2]
