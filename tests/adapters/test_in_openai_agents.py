"""The OpenAI Agents SDK's other kinds of function tool, and the failures that it words itself."""

import asyncio

import pytest
from agents import Agent, Runner, function_tool, tool_namespace
from agents.mcp import MCPServerStdio, MCPUtil
from agents.testing import ScriptedModel, assistant_message, function_call
from mcp.types import Tool

from counterfoil.adapters.openai_agents import governed, resumable
from tests.adapters.in_openai_agents import run
from tests.adapters.shared import Task

pytestmark = pytest.mark.xdist_group("embedded")


def asking(*calls, **settings):
    return Agent("payer", model=ScriptedModel([list(calls), [assistant_message("Done")]]), **settings)


def test_a_tool_that_hides_its_outcome_is_turned_down(agent):
    never_started = MCPServerStdio({"command": "true"})
    from_mcp = MCPUtil.to_function_tool(Tool(name="pay", input_schema={}), never_started, False)
    for tool, remedy in (from_mcp, "counterfoil mcp"), (Agent("payer").as_tool("pay", "Pays."), "its own tools"):
        with pytest.raises(TypeError, match=remedy):
            governed([tool], agent, run_id=str)
        assert governed([tool], agent, run_id=str, skip=["pay"]) == [tool]


def test_the_tools_of_an_agent_that_runs_as_a_tool_pause_and_resume(agent, lead, actions, tmp_path):
    task = Task(tmp_path, "own_mail", [])
    tools = governed([function_tool(task.act, name_override="own_mail")], agent, run_id=str)
    inner = asking(function_call("own_mail", {"amount": 70}, call_id="inner"), tools=tools)
    outer = asking(function_call("ask", {"input": "Go"}, call_id="outer"), tools=[inner.as_tool("ask", "Asks.")])

    async def story():
        paused = await Runner.run(outer, "Go", context="ticket-7")
        lead.approve(*actions(status="pending"), wait=0)
        return await Runner.run(outer, await resumable(paused.to_state()))

    assert not asyncio.run(story()).interruptions
    assert task.effects == [70]


@pytest.mark.parametrize("timeout", [1, None])
def test_after_a_timeout_or_a_cancel_the_model_gets_the_advice(agent, actions, tmp_path, timeout):
    async def pay(amount: int):
        if not timeout:
            raise asyncio.CancelledError
        await asyncio.Event().wait()

    task = Task(tmp_path, "own_pay", [20])
    run(task, agent, tools=[function_tool(pay, name_override="own_pay", timeout=timeout)])
    assert task.told[0].startswith(agent.get(*actions()).advice)


def test_a_tool_in_a_namespace_has_its_full_name(agent, actions, tmp_path):
    task = Task(tmp_path, "own_pay", [])
    pay = function_tool(task.act, name_override="own_pay")
    tools = [tool for name in ("crm", "billing") for tool in tool_namespace(name=name, description=name, tools=[pay])]
    calls = [
        function_call("own_pay", {"amount": amount}, call_id=name, namespace=name)
        for name, amount in (("crm", 1), ("billing", 2))
    ]
    tools = governed(tools, agent, run_id=str, skip=["crm.own_pay"])
    asyncio.run(Runner.run(asking(*calls, tools=tools), "Go", context="ticket-7"))
    assert task.effects == [1]
    assert [(each.tool, each.status) for each in actions()] == [("billing.own_pay", "refused")]
