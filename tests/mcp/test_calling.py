"""One call, to a server in this process."""

import asyncio

import pytest
from mcp import Client, MCPError, types
from mcp.server import Server

from counterfoil import AsyncClient
from counterfoil.mcp import child
from counterfoil.mcp.calling import Calling

pytestmark = pytest.mark.xdist_group("mcp")
DONE = types.CallToolResult(content=[types.TextContent(text="done")])


def calls(governor, answer, *tools):
    """What the server received, and what the host was told. The server gives `answer` first, and then DONE."""

    async def list_tools(*_):
        return types.ListToolsResult(tools=[types.Tool(name=tools[0], input_schema={"type": "object"})])

    async def call_tool(_, call):
        received.append(call)
        return await answer() if len(received) == 1 else DONE

    async def story():
        server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
        async with AsyncClient(governor.url, governor.token("agent")) as ledger, Client(server) as behind:
            calling = Calling(ledger, behind, 0)
            return [await asyncio.wait_for(calling.call(tool, {}), 10) for tool in tools]

    received = []
    return received, [" ".join(part.text for part in each.content) for each in asyncio.run(story())]


async def asks_again():
    return types.InputRequiredResult(request_state="later")


async def mismatches():
    raise MCPError(types.HEADER_MISMATCH, "the headers differ")


async def says_nothing():
    await asyncio.Event().wait()


@pytest.mark.parametrize("answer", [asks_again, mismatches, says_nothing])
def test_a_write_with_no_result_is_sent_once_and_ends_unknown(governor, monkeypatch, answer):
    monkeypatch.setattr(child, "ANSWER_SECONDS", 0.3, raising=False)
    received, [told] = calls(governor, answer, "append")
    assert len(received) == 1
    assert "may have happened" in told


def test_a_read_may_take_several_rounds(governor):
    assert calls(governor, asks_again, "read_text_file")[1] == ["done"]


def test_an_idempotent_write_carries_one_key_each_time(governor):
    received, told = calls(governor, mismatches, "put", "put")
    first, second = (each.meta["counterfoil/idempotency-key"] for each in received)
    assert first == second and first in told[0]
    assert told[1] == "done"
