"""A capability for Pydantic AI's agents.

The claim is made in the innermost toolset, so that the hooks and wrappers of other capabilities stay outside it.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from traceback import walk_tb
from typing import Any, Unpack

from pydantic import TypeAdapter
from pydantic_ai import ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapToolExecuteHandler
from pydantic_ai.exceptions import ModelRetry, ToolFailed
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from counterfoil.adapters.gate import QUESTION, Call, Failed, Gate, Options, advice, question
from counterfoil.client import AsyncClient, Client, LedgerError
from counterfoil.client.payloads import as_payload
from counterfoil_events.values import Json

RETURN = TypeAdapter(ToolReturn[Any])
MARK = "counterfoil"
"""In the metadata of each tool that passes the gate: its name there, which an outer wrapper may change."""
LOADING = ("tool-search", "capability-load")  # the framework's own tools, which only show the model more tools
ASKED: ContextVar[dict[str, ToolCallPart]] = ContextVar("asked")


class Governed(AbstractCapability[Any]):
    def __init__(self, ledger: Client | AsyncClient | None = None, **options: Unpack[Options]) -> None:
        self._gate = Gate(ledger, **options)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Gated(toolset, self._gate)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        """Hands the model's own call to the toolset, which is given only validated arguments."""
        name = (tool_def.metadata or {}).get(MARK, "")
        if not (name or call.tool_name in self._gate.skip or tool_def.tool_kind in LOADING):
            raise TypeError(f"{call.tool_name} comes from a wrapper, so it cannot be governed; name it in skip")
        outer = ASKED.set({name: call})
        try:
            return await handler(args)
        finally:
            ASKED.reset(outer)


def resumable(requests: DeferredToolRequests) -> DeferredToolResults:
    """Lets the calls that wait for the ledger ask it again. Any other request is yours to answer."""
    ours = (id for id, asked in requests.metadata.items() if asked.keys() == QUESTION)
    return requests.build_results(approvals=dict.fromkeys(ours, True))


@dataclass
class _Gated(WrapperToolset[Any]):
    gate: Gate

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            name: replace(
                tool, tool_def=replace(tool.tool_def, metadata={**(tool.tool_def.metadata or {}), MARK: name})
            )
            for name, tool in (await super().get_tools(ctx)).items()
        }

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        async def run() -> Any:
            try:
                return await self.wrapped.call_tool(name, tool_args, ctx, tool)
            except (ModelRetry, ToolFailed) as error:
                if isinstance(error, self.gate.no_effect) and _is_the_tools_own(error):
                    raise
                raise Failed(str(error)) from error

        asked = ASKED.get({}).get(name)
        known_as = asked.tool_name if asked else name
        if known_as in self.gate.skip:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        # A resume has a new ctx.run_id, and a trimmed history a new count of responses. The response keeps its own.
        asking = next(each for each in reversed(ctx.messages) if isinstance(each, ModelResponse))
        place = [asking.run_id, asking.timestamp.timestamp()]
        call = Call(known_as, tool_args, place, ctx.deps, _store, RETURN.validate_python)
        try:
            if asked:
                call.asked = asked.args_as_dict()
                call.payload = _payload(as_payload(tool_args), call.asked, tool.tool_def.parameters_json_schema)
            return await self.gate.run_async(call, run)
        except LedgerError as error:
            if waits_for := question(error):
                raise ApprovalRequired(waits_for) from None
            return advice(error)


def _is_the_tools_own(error: Exception) -> bool:
    """The framework raises the same types for its timeout and for an MCP server's errors, which prove nothing."""
    *_, (frame, _line) = walk_tb(error.__traceback__)
    return not frame.f_globals.get("__name__", "").startswith("pydantic_ai.")


def _payload(given: Json, asked: Json, schema: Json) -> Json:
    """What the tool is given, less what a `default_factory` made: a new id or time would hide a replay or a twin.

    The model's own arguments would not do, since they show a SecretStr and not what a hook has changed.
    """

    def stated(value: Any, sent: Any) -> Any:
        if isinstance(value, dict) and isinstance(sent, dict):
            sent = {_loosely(name): each for name, each in sent.items()}
            made = generated - sent.keys()
            kept = (name for name in value if _loosely(name) not in made or value[name] in ([], {}))
            return {name: stated(value[name], sent.get(_loosely(name))) for name in kept}
        if isinstance(value, list) and isinstance(sent, list) and len(value) == len(sent):
            return list(map(stated, value, sent))
        return value

    generated = set(map(_loosely, _generated(schema)))
    # A function that takes one model is offered as that model's fields.
    is_flattened = len(given) == 1 and _loosely(*given) not in map(_loosely, schema.get("properties", {}))
    return dict(stated(given, dict.fromkeys(given, asked) if is_flattened else asked))


def _loosely(name: str) -> str:
    """The model knows a field by its alias, which is usually its name in another case."""
    return name.replace("_", "").lower()


def _generated(schema: Any) -> Iterator[str]:
    """The fields that are optional and show no default, at any depth."""
    if isinstance(schema, dict):
        if schema.get("type") == "object":
            for name, field in schema.get("properties", {}).items():
                if name not in schema.get("required", ()) and isinstance(field, dict) and "default" not in field:
                    yield name
        for each in schema.values():
            yield from _generated(each)


def _store(result: Any) -> Any:
    whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
    return RETURN.dump_python(whole, mode="json", by_alias=True)
