"""The MCP server behind the proxy."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import cast

from mcp import Client, MCPError, StdioServerParameters
from mcp.types import CallToolResult, RequestParamsMeta, Tool

from counterfoil.client import Action
from counterfoil.errors import SetupError
from counterfoil_events.values import ActionClass, Json

ANSWER_SECONDS = 3600  # far longer than a host waits, and a claim must end for an admin to release it
KEY = "counterfoil/idempotency-key"
MAX_PAGES = 1000  # a server whose cursor never ends must not hang us


@asynccontextmanager
async def started(command: list[str]) -> AsyncIterator[Client]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("COUNTERFOIL_")}
    server = StdioServerParameters(command=command[0], args=command[1:], env=env)
    async with AsyncExitStack() as stack:
        try:
            # A success that breaks its own output schema is still a success. The host checks it.
            child = await stack.enter_async_context(Client(server, cache=None, validate_tool_results=False))
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise SetupError(f"{command[0]} did not start as an MCP server: {error}") from None
        yield child


async def tools_of(child: Client) -> list[Tool]:
    tools, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await child.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise MCPError(-32603, f"the server's list of tools has more than {MAX_PAGES} pages")


async def hear_out(child: Client, tool: str, arguments: Json, action: Action) -> CallToolResult:
    """Takes no cancel: a server never answers a cancelled request, so its outcome would be lost."""
    call = asyncio.create_task(_send(child, tool, arguments, action))
    while not call.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([call])
    return call.result()


async def _send(child: Client, tool: str, arguments: Json, action: Action) -> CallToolResult:
    """The client sends a call again when the server asks it to, which only a read may risk. Its session never does."""
    meta = cast(RequestParamsMeta, {KEY: action.id})
    if action.action_class is ActionClass.READ:
        return await child.call_tool(tool, arguments, ANSWER_SECONDS, meta=meta)
    result = await child.session.call_tool(tool, arguments, ANSWER_SECONDS, meta=meta, allow_input_required=True)
    if not isinstance(result, CallToolResult):
        raise MCPError(-32603, "it asked for the call again, and a write is sent only once")
    return result
