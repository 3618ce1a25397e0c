"""Pydantic AI's other capabilities, its own errors, and what it adds to the model's arguments."""

import asyncio
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr
from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, ModelRetry, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import CombinedToolset, WrapperToolset

from counterfoil.adapters import pydantic_ai as adapter
from tests.adapters.in_pydantic_ai import run
from tests.adapters.shared import Task, resumed_twice

pytestmark = pytest.mark.xdist_group("embedded")
either_side = pytest.mark.parametrize("side", ["before", "after"])


def capability(**hooks):
    return type("Other", (AbstractCapability,), hooks)()


def agent_that_asks(calls, tools, governed):
    def respond(messages, _):
        return ModelResponse([ToolCallPart(*call) for call in calls] if len(messages) == 1 else [TextPart("Done")])

    return Agent(FunctionModel(respond), tools=tools, capabilities=[governed], output_type=[str, DeferredToolRequests])


@either_side
def test_a_hook_cannot_turn_a_failure_into_a_success(agent, actions, tmp_path, side):
    async def recover(*_, **__):
        return "Fine"

    task = Task(tmp_path, "own_pay", [20], trouble="raises")
    run(task, agent, **{side: [capability(on_tool_execute_error=recover)]})
    assert agent.get(*actions()).outcome == "unknown"


@either_side
def test_the_payload_is_what_a_hook_made_of_the_arguments(agent, actions, tmp_path, side):
    async def double(*_, args, **__):
        return {"amount": args["amount"] * 2}

    task = Task(tmp_path, "own_pay", [20])
    run(task, agent, **{side: [capability(before_tool_execute=double)]})
    assert (task.effects, actions()[0].payload) == ([40], {"amount": 40})


@pytest.mark.parametrize(("hook", "effects"), [("before_tool_execute", []), ("after_tool_execute", [20])])
def test_a_hook_that_objects_does_not_change_the_record(agent, actions, tmp_path, hook, effects):
    async def object_(*_, **__):
        raise ModelRetry("No")

    task = Task(tmp_path, "own_pay", [20])
    run(task, agent, after=[capability(**{hook: object_})], no_effect=(ModelRetry,))
    assert task.effects == effects
    assert [agent.get(each).outcome for each in actions(len(effects))] == ["executed"] * len(effects)


@either_side
def test_a_wrapper_that_calls_twice_gets_a_replay(agent, tmp_path, side):
    class Twice(WrapperToolset):
        async def call_tool(self, *call):
            await super().call_tool(*call)
            return await super().call_tool(*call)

    task = Task(tmp_path, "own_pay", [20])
    run(task, agent, **{side: [capability(get_wrapper_toolset=lambda _, toolset: Twice(toolset))]})
    assert task.effects == [20]


def test_a_tool_that_a_wrapper_adds_runs_only_if_it_is_skipped(agent, tmp_path):
    task = Task(tmp_path, "stray", [20])
    added = FunctionToolset([Tool(task.act, name="stray")])
    adding = capability(get_wrapper_toolset=lambda _, toolset: CombinedToolset([toolset, added]))
    model = FunctionModel(
        lambda messages, _: ModelResponse([TextPart("Done") if task.effects else ToolCallPart("stray", {"amount": 20})])
    )
    with pytest.raises(TypeError, match="skip"):
        asyncio.run(Agent(model, capabilities=[adding, adapter.Governed(agent)]).run("Go"))
    assert task.effects == []
    asyncio.run(Agent(model, capabilities=[adding, adapter.Governed(agent, skip=["stray"])]).run("Go"))
    assert task.effects == [20]


def test_a_tool_that_is_found_by_search_is_governed(agent, actions, tmp_path):
    def respond(messages, _):
        steps = [ToolCallPart("search_tools", {"queries": ["pay"]}), ToolCallPart("own_pay", {"amount": 20})]
        return ModelResponse([[*steps, TextPart("Done")][len(messages) // 2]])

    task = Task(tmp_path, "own_pay", [])
    tools = FunctionToolset([Tool(task.act, name="pay", defer_loading=True)]).prefixed("own")
    asyncio.run(Agent(FunctionModel(respond), toolsets=[tools], capabilities=[adapter.Governed(agent)]).run("Go"))
    assert (task.effects, actions()[0].tool) == ([20], "own_pay")


def test_the_frameworks_timeout_is_not_the_tools_model_retry(agent, actions, tmp_path):
    async def pay(amount: int):
        await asyncio.Event().wait()

    task = Task(tmp_path, "own_pay", [20])
    run(task, agent, function=pay, timeout=0.01, no_effect=(ModelRetry,))
    assert agent.get(*actions()).outcome == "unknown"
    assert task.told[0].startswith("Wait: this may have happened")


class Order(BaseModel):
    amount: int
    currency: str = "EUR"
    request_id: UUID = Field(default_factory=uuid4, alias="requestId")


@pytest.mark.parametrize("in_a_model", [False, True])
def test_a_generated_default_is_no_part_of_the_action(agent, lead, actions, tmp_path, in_a_model):
    def mail(amount: int, id: Annotated[UUID, Field(default_factory=uuid4)], currency: str = "EUR"):
        sent.append(amount)

    def mail_order(order: Order):
        sent.append(order.amount)

    sent, stated = [], {"amount": 70, "currency": "EUR"}
    resumed_twice(run, agent, lead, actions, tmp_path, function=mail_order if in_a_model else mail)
    assert sent == [70]
    assert actions()[0].payload == ({"order": stated} if in_a_model else stated)


def test_two_secrets_are_two_actions_and_neither_is_in_the_log(agent, actions):
    def read(code: SecretStr):
        tried.append(code.get_secret_value())

    tried, calls = [], [("own_read", {"code": code}) for code in ("open", "sesame")]
    asyncio.run(agent_that_asks(calls, [Tool(read, name="own_read")], adapter.Governed(agent)).run("Go"))
    assert sorted(tried) == ["open", "sesame"]
    assert "sesame" not in str(actions(2))
    assert not any(":again" in each.key for each in actions(2))


def test_resumable_approves_only_what_the_ledger_will_decide(agent, tmp_path):
    task = Task(tmp_path, "own_mail", [])
    tools = [Tool(task.act, name="own_mail"), Tool(task.act, name="careful", requires_approval=True)]
    calls = [("own_mail", {"amount": 1}, "ours"), ("careful", {"amount": 2}, "theirs")]
    paused = asyncio.run(agent_that_asks(calls, tools, adapter.Governed(agent, skip=["careful"])).run("Go"))
    assert adapter.resumable(paused.output).approvals == {"ours": True}
