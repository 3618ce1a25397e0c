"""Serves the child's tools on stdin and stdout, as far as the policy grants them."""

import asyncio
from typing import Any

from mcp import Client, MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from counterfoil.client import AsyncClient, LedgerError
from counterfoil.errors import SetupError
from counterfoil.mcp.calling import Calling, advising
from counterfoil.mcp.child import started, tools_of

LAST_CALLS_SECONDS = 5


async def serve(ledger: AsyncClient, command: list[str], wait: float) -> None:
    async with ledger:
        try:
            await ledger.tools()
        except LedgerError as error:
            raise SetupError(f"{error.code}: {error.detail}. Check COUNTERFOIL_URL and COUNTERFOIL_TOKEN.") from None
        async with started(command) as child:
            calling = Calling(ledger, child, wait)
            server = _server(ledger, child, calling)
            async with stdio_server() as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
            await _finish(calling)
        await _finish(calling)  # those that the child never answered report that they are unknown


async def _finish(calling: Calling) -> None:
    if calling.tasks:
        await asyncio.wait(calling.tasks, timeout=LAST_CALLS_SECONDS)


def _server(ledger: AsyncClient, child: Client, calling: Calling) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        try:
            granted = await ledger.tools()
        except LedgerError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(tools=[tool for tool in await tools_of(child) if tool.name in granted])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        """Asks the child first, so that one that has died leaves no write unknown."""
        if call.name not in {tool.name for tool in await tools_of(child)}:
            return advising(f"There is no tool {call.name}.")
        return await calling.call(call.name, call.arguments or {})

    return Server("counterfoil", instructions=child.instructions, on_list_tools=list_tools, on_call_tool=call_tool)
