"""Governed copies of the OpenAI Agents SDK's function tools."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, Unpack

from agents import FunctionTool, ItemHelpers, ModelBehaviorError, RunContextWrapper, RunState, Tool, ToolOriginType
from agents.tool import (
    get_function_tool_origin,
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from counterfoil.adapters.gate import Call, Gate, Harmless, Options, advice
from counterfoil.client import Action, AsyncClient, Client, LedgerError, NotExecuted, Refused
from counterfoil.client.errors import of_action
from counterfoil_events.values import Json, Status

ANY_CALL = ResponseFunctionToolCall(type="function_call", name="", call_id="", arguments="")
HIDDEN_OUTCOMES = {
    ToolOriginType.MCP: "returns its server's errors as results; put `counterfoil mcp` before the server",
    ToolOriginType.AGENT_AS_TOOL: "is an agent, which also returns when it pauses; govern its own tools",
}


def governed(
    tools: Iterable[Tool],
    ledger: Client | AsyncClient | None = None,
    *,
    run_id: Callable[[Any], str],
    **options: Unpack[Options],
) -> list[Tool]:
    """The SDK's runs have no lasting id, so `run_id` reads one from your context: one for each task."""
    if not callable(run_id):
        raise TypeError("run_id takes a function of the run's context, as in lambda context: context.ticket")
    gate = Gate(ledger, **options)
    return [
        tool if getattr(tool, "qualified_name", tool.name) in gate.skip else _governed(_governable(tool), gate, run_id)
        for tool in tools
    ]


async def resumable(state: RunState[Any, Any]) -> RunState[Any, Any]:
    """Lets each paused call go on if the ledger has decided it, either way. The others stay paused."""
    for item in state.get_interruptions():
        for tool in item.agent.tools:
            if isinstance(tool, FunctionTool) and tool.qualified_name == item.qualified_name:
                waits = getattr(tool.on_invoke_tool, "still_waits", None)
                # The context has no public name.
                if waits and not await waits(state._context, item.arguments, item.call_id):
                    state.approve(item)
    return state


def _governable(tool: Tool) -> FunctionTool:
    if not isinstance(tool, FunctionTool):
        raise TypeError(f"{tool.name} is not a function tool, so it cannot be governed; name it in skip")
    if (origin := get_function_tool_origin(tool)) and origin.type in HIDDEN_OUTCOMES:
        raise TypeError(f"{tool.qualified_name} {HIDDEN_OUTCOMES[origin.type]}, and name it in skip")
    if tool.needs_approval:
        raise TypeError(f"{tool.name} has its own needs_approval; move that rule to the policy's auto_approve")
    if tool.output_json_schema:
        raise TypeError(f"{tool.name} has an output schema, which the ledger's advice would not fit; remove it")
    return tool


def _governed(tool: FunctionTool, gate: Gate, run_id: Callable[[Any], str]) -> FunctionTool:
    # By default the SDK turns an exception into text, which would be recorded as a success.
    raising = set_function_tool_failure_error_function(copy(tool), None)
    # The SDK asks whether a call needs approval, and then invokes it. Where the ledger sent it at the first of these
    # and got no result, a second proposal would send it again.
    sent: dict[tuple[str, str], Action] = {}

    def call(context: RunContextWrapper[Any], arguments: Json) -> Call:
        if not (run := run_id(context.context)) or not isinstance(run, str):
            raise TypeError(f"run_id must return this run's name as text, and returned {run!r}")
        return Call(tool.qualified_name, arguments, [run, context.usage.requests], context.context, _store, _restore)

    async def is_pending(context: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
        action = await gate.propose(call(context, arguments))
        if not action.replayed and action.status in (Status.RELEASED, Status.CLAIMED):
            sent[action.key, call_id] = action
        return action.status is Status.PENDING

    async def needs_approval(context: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
        with suppress(LedgerError):  # `invoke` asks again, and can tell the model
            return await is_pending(context, arguments, call_id)
        return False

    async def still_waits(context: RunContextWrapper[Any], text: str, call_id: str) -> bool:
        with suppress(Refused, NotExecuted, Harmless):
            return await is_pending(context, _parsed(text), call_id)
        return False

    async def run(context: ToolContext[Any], text: str) -> Any:
        try:
            return await raising.on_invoke_tool(context, text)
        except ModelBehaviorError as error:
            if error.message.startswith(f"Invalid JSON input for tool {tool.name}"):
                raise Harmless from error
            raise

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        try:
            this = call(context, _parsed(text))
            if action := sent.pop((this.key, context.tool_call_id), None):
                raise of_action(action)
            return await gate.run_async(this, partial(run, context, text))
        except LedgerError as error:
            return advice(error)
        except Harmless:
            return "Nothing was run. Correct the arguments to fit the tool's schema."
        except gate.no_effect as error:
            said = await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
            if said is None:
                raise
            return said

    async def cut_short(context: Any, _: Exception) -> str:
        """The SDK's own words for a timeout or a cancel say that the tool failed."""
        try:
            action = await gate.look(call(context, _parsed(context.tool_arguments)), seconds=0)
        except LedgerError as error:
            return advice(error)
        return f"{action.advice} (The call timed out or was cancelled.)" if action else "Nothing was run."

    vars(invoke)["still_waits"] = still_waits
    ours = copy(tool)
    ours.on_invoke_tool, ours.needs_approval = invoke, needs_approval
    ours.timeout_error_function = cut_short
    if resolve_function_tool_failure_error_function(tool):
        set_function_tool_failure_error_function(ours, cut_short)
    return ours


def _parsed(text: str) -> Json:
    try:
        return {**json.loads(text or "{}")}
    except (ValueError, TypeError) as error:
        raise Harmless from error


def _store(result: Any) -> Any:
    """As the model is shown it, which for most values is their str()."""
    return ItemHelpers.tool_call_output_item(ANY_CALL, result)["output"]


def _restore(stored: Any) -> Any:
    if isinstance(stored, str):
        return stored
    return [part | {"type": part["type"].removeprefix("input_")} for part in stored]
