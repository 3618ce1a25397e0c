import asyncio

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from counterfoil.adapters.pydantic_ai import Governed


def run(task, ledger, function=None, before=(), after=(), timeout=None, **options):
    """Whether it paused. The history is saved whenever the model has asked for a tool."""

    def respond(messages, _):
        parts = [part for each in messages for part in each.parts]
        told = [each.model_response_str() for each in parts if each.part_kind == "tool-return"]
        call = task.next_call(told + [each.model_response() for each in parts if each.part_kind == "retry-prompt"])
        return ModelResponse([ToolCallPart(task.tool, *call) if call else TextPart("Done")])

    async def go():
        given = {"user_prompt": "Go"}
        if saved.exists():
            history = ModelMessagesTypeAdapter.validate_json(saved.read_bytes())
            approvals = {call.tool_call_id: True for call in history[-1].tool_calls}
            given = {"message_history": history, "deferred_tool_results": DeferredToolResults(approvals=approvals)}
        async with agent.iter(**given) as running:
            async for node in running:
                if Agent.is_call_tools_node(node) and node.model_response.tool_calls:
                    saved.write_bytes(running.all_messages_json())
        return isinstance(running.result.output, DeferredToolRequests)

    agent = Agent(
        FunctionModel(respond),
        tools=[Tool(function or task.act, name=task.tool, timeout=timeout)],
        capabilities=[*before, Governed(ledger, **options), *after],
        output_type=[str, DeferredToolRequests],
    )
    saved = task.folder / "state"
    return asyncio.run(go())
