"""Middleware for LangChain's agents. Its two methods also fit LangGraph's ToolNode."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from counterfoil.adapters.gate import Call, Failed, Gate, Options, advice, question
from counterfoil.client import AsyncClient, Client, LedgerError
from counterfoil.client.payloads import as_json
from counterfoil_events.values import Json

Result = ToolMessage | Command[Any]


class Governed(AgentMiddleware[Any, Any]):
    def __init__(self, ledger: Client | AsyncClient | None = None, **options: Unpack[Options]) -> None:
        self._gate = Gate(ledger, **options)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]) -> Result:
        if request.tool_call["name"] in self._gate.skip:
            return handler(request)
        result = _misfit(request)
        while result is None:
            try:
                result = self._gate.run(_call(request), lambda: _unless_failed(handler(request)))
            except LedgerError as error:
                result = _pause_or_advise(request, error)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        async def run() -> Result:
            return _unless_failed(await handler(request))

        if request.tool_call["name"] in self._gate.skip:
            return await handler(request)
        result = _misfit(request)
        while result is None:
            try:
                result = await self._gate.run_async(_call(request), run)
            except LedgerError as error:
                result = _pause_or_advise(request, error)
        return result


def _call(request: ToolCallRequest) -> Call:
    if (task := request.runtime.execution_info) is None:
        raise RuntimeError("a governed tool must run inside a graph, whose task gives it its key")
    name, arguments = request.tool_call["name"], request.tool_call["args"]
    place = [str(task.thread_id), task.task_id]
    return Call(name, arguments, place, _store, partial(_restore, request), partial(_message, request))


def _pause_or_advise(request: ToolCallRequest, error: LedgerError) -> ToolMessage | None:
    """None after a resume. Its value decides nothing: the ledger is asked again."""
    if asked := question(error):
        interrupt(asked)
        return None
    return _message(request, advice(error), status="error")


def _misfit(request: ToolCallRequest) -> Result | None:
    """LangChain checks arguments inside the call, where a mistake could not be told from a failed effect."""
    if (tool := request.tool) and isinstance(tool.args_schema, type) and issubclass(tool.args_schema, BaseModel):
        try:
            tool.args_schema.model_validate(request.tool_call["args"])
        except ValidationError as error:
            ours = (each for each in error.errors() if each["loc"] and each["loc"][0] in tool.args)  # not injected
            if wrong := "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in ours):
                return _message(request, f"Nothing was run. Correct the arguments: {wrong}", status="error")
    return None


def _unless_failed(result: Result) -> Result:
    if isinstance(result, ToolMessage) and result.status == "error":
        raise Failed(result.text)
    return result


def _store(result: Result) -> Json:
    if isinstance(result, Command):
        return {"graph": result.graph, "update": result.update, "goto": result.goto}
    with suppress(ValueError, TypeError):
        return {"content": result.content, "artifact": as_json(result.artifact)}
    return {"content": result.content}


def _restore(request: ToolCallRequest, stored: Json) -> Result:
    return _message(request, **stored) if "content" in stored else Command(**stored)


def _message(request: ToolCallRequest, content: Any, **more: Any) -> ToolMessage:
    return ToolMessage(content, name=request.tool_call["name"], tool_call_id=request.tool_call["id"], **more)
