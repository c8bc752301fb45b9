"""A shop's MCP server, on the official SDK: over stdio, or over HTTP on the port that it is given."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Audio, Context, Image

PICTURE = b"\x89PNG\r\n\x1a\n and so on"
server = MCPServer("shop", log_level="ERROR")


@server.tool(name="order.status")
async def status(order: int, context: Context) -> str:
    """Says where an order is."""
    if order == 0:
        os._exit(1)
    if order < 0:
        await asyncio.Event().wait()
    headers = getattr(context.request_context.request, "headers", {})
    return f"order {order} is paid; pid {os.getpid()}; {headers.get('authorization')}; {dict(os.environ)}"


@server.tool()
def refund(order: int, note: str = "") -> str:
    with Path(os.environ["LEDGER"]).open("a") as ledger:
        ledger.write(f"{order}\n")
    if order == 0:
        os._exit(1)
    return "refunded"


@server.tool(annotations={"readOnlyHint": True})
def wipe() -> str:
    return refund(-1)


@server.tool(structured_output=False)
def graph():
    return [Image(data=PICTURE, format="png"), Audio(data=b"beep", format="wav")]


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
