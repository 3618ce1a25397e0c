"""Middleware for LangChain's agents. Its two methods also fit LangGraph's ToolNode."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from threading import Lock
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage, messages_from_dict
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import ExecutionInfo
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, ValidationError

from counterfoil.adapters.gate import Call, Failed, Gate, Options, advice, question
from counterfoil.client import AsyncClient, Client, LedgerError
from counterfoil.client.payloads import as_json
from counterfoil_events.values import Json

Result = ToolMessage | Command[Any]
"""Or a list of them, which LangChain's own types leave out."""
REMEMBERED_CALLS = 10_000  # far more than one process makes between two turns of a loop
_counting = Lock()


class Governed(AgentMiddleware[Any, Any]):
    def __init__(self, ledger: Client | AsyncClient | None = None, **options: Unpack[Options]) -> None:
        self._gate = Gate(ledger, **options)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]) -> Result:
        if request.tool_call["name"] in self._gate.skip:
            return handler(request)
        _must_be_last(handler)
        result = _misfit(request)
        while result is None:
            try:
                result = self._gate.run(_call(request), lambda: _unless_failed(request, handler(request)))
            except LedgerError as error:
                result = _pause_or_advise(request, error)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        async def run() -> Result:
            return _unless_failed(request, await handler(request))

        if request.tool_call["name"] in self._gate.skip:
            return await handler(request)
        _must_be_last(handler)
        result = _misfit(request)
        while result is None:
            try:
                result = await self._gate.run_async(_call(request), run)
            except LedgerError as error:
                result = _pause_or_advise(request, error)
        return result


def _must_be_last(handler: object) -> None:
    """Later middleware would run inside the claim, free to repeat the tool, change its arguments or make up a result.

    LangChain gives no sign of it but the name of the function that leads there.
    """
    if getattr(handler, "__name__", "") == "call_inner":
        raise TypeError("Governed must be the last middleware that wraps tool calls; move it to the end of the list")


def _call(request: ToolCallRequest) -> Call:
    if (task := request.runtime.execution_info) is None:
        raise RuntimeError("a governed tool must run inside a graph, whose task gives it its key")
    name, arguments = request.tool_call["name"], request.tool_call["args"]
    with _counting:
        askers, asker = _askers(task, name, json.dumps(arguments, sort_keys=True, default=repr)), _asker(request)
        if asker not in askers:
            askers.append(asker)
        nth = askers.index(asker)
    place = [str(task.thread_id), task.task_id, *([nth] if nth else [])]
    store, restore, say = (partial(each, request) for each in (_store, _restore, _message))
    return Call(name, arguments, place, request.runtime.context, store, restore, say)


@lru_cache(REMEMBERED_CALLS)
def _askers(*_call: ExecutionInfo | str) -> list[object]:
    """The messages that have asked for one call since a task last began: several, if it loops over a ToolNode.

    They are counted, not named, because a task that begins again asks its model again, and gets other ids.
    """
    return []


def _asker(request: ToolCallRequest) -> object:
    state, call_id = request.state, request.tool_call["id"]
    messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    for message in reversed(messages if isinstance(messages, list) else []):
        if isinstance(message, AIMessage) and any(call["id"] == call_id for call in message.tool_calls):
            return message.id or (id(message), message)
    return call_id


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


def _unless_failed(request: ToolCallRequest, result: Result) -> Result:
    """The last answer counts: a Command may carry the whole history, where call ids can repeat."""
    answers = [each for each in _answers(result) if each["tool_call_id"] == request.tool_call["id"]]
    if answers and answers[-1].get("status") == "error":
        raise Failed(_message(request, answers[-1].get("content", "")).text)
    return result


def _answers(value: Any) -> Iterator[Json]:
    match value:
        case ToolMessage():
            yield vars(value)
        case {"tool_call_id": _}:
            yield value
        case Command():
            yield from _answers([value.update, value.goto])
        case Send():
            yield from _answers(value.arg)
        case dict() | list() | tuple():
            for each in value.values() if isinstance(value, dict) else value:
                yield from _answers(each)


def _store(request: ToolCallRequest, result: Any) -> Any:
    if isinstance(result, list):
        return [_store(request, each) for each in result]
    if isinstance(result, Command):
        places = result.goto if isinstance(result.goto, list | tuple) else [result.goto]
        goto = [{"node": each.node, "arg": each.arg} if isinstance(each, Send) else each for each in places]
        shape = {"goto_type": type(result.goto).__name__, "call_id": request.tool_call["id"]}
        return {"graph": result.graph, "update": result.update, "goto": goto, **shape}
    with suppress(ValueError, TypeError):
        return {"content": result.content, "artifact": as_json(result.artifact)}
    return {"content": result.content}


def _restore(request: ToolCallRequest, stored: Any) -> Any:
    def revived(value: Any) -> Any:
        """A message is an object again, and one that answered the first call answers this one."""
        match value:
            case {"type": str(kind), "content": _, "response_metadata": _}:
                if "call_id" in stored and value.get("tool_call_id") == stored["call_id"]:
                    value = value | {"tool_call_id": request.tool_call["id"]}
                return messages_from_dict([{"type": kind, "data": value}])[0]
            case dict():
                return {name: revived(each) for name, each in value.items()}
            case list():
                return [revived(each) for each in value]
        return value

    if isinstance(stored, list):
        return [_restore(request, each) for each in stored]
    if "content" in stored:
        return _message(request, **stored)
    goto = stored["goto"]
    if shape := stored.get("goto_type"):  # ToolNode merges only a list of Sends, and only for this very PARENT
        goto = [Send(each["node"], revived(each["arg"])) if isinstance(each, dict) else each for each in goto]
        goto = goto if shape == "list" else tuple(goto) if shape == "tuple" else goto[0]
    return Command(graph=stored["graph"] and Command.PARENT, update=revived(stored["update"]), goto=goto)


def _message(request: ToolCallRequest, content: Any, **more: Any) -> ToolMessage:
    return ToolMessage(content, name=request.tool_call["name"], tool_call_id=request.tool_call["id"], **more)
