"""A capability for Pydantic AI's agents."""

from typing import Any, Unpack

from pydantic import TypeAdapter
from pydantic_ai import ApprovalRequired, RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, WrapToolExecuteHandler
from pydantic_ai.exceptions import ToolFailedError, ToolRetryError
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn

from counterfoil.adapters.gate import Call, Failed, Gate, Harmless, Options, advice, question
from counterfoil.client import AsyncClient, Client, LedgerError

RETURN = TypeAdapter(ToolReturn[Any])


class Governed(AbstractCapability[Any]):
    def __init__(self, ledger: Client | AsyncClient | None = None, **options: Unpack[Options]) -> None:
        self._gate = Gate(ledger, **options)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        async def run() -> Any:
            try:
                return await handler(args)
            except (ToolRetryError, ToolFailedError) as error:  # they wrap the tool's ModelRetry or ToolFailed
                kind = Harmless if isinstance(error.__cause__, self._gate.no_effect) else Failed
                raise kind(str(error.__cause__ or error)) from error

        if call.tool_name in self._gate.skip:
            return await handler(args)
        # A resume has a new ctx.run_id, and a trimmed history a new count of responses. The response keeps its own.
        asking = next(each for each in reversed(ctx.messages) if isinstance(each, ModelResponse))
        place = [asking.run_id, asking.timestamp.timestamp()]
        try:
            return await self._gate.run_async(Call(call.tool_name, args, place, _store, RETURN.validate_python), run)
        except Harmless as harmless:
            raise harmless.__cause__ or harmless from None
        except LedgerError as error:
            if asked := question(error):
                raise ApprovalRequired(asked) from None
            return advice(error)


def _store(result: Any) -> Any:
    whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
    return RETURN.dump_python(whole, mode="json", by_alias=True)
