"""Sees one call through: its approval, its claim and its report, even if the host has stopped waiting."""

import asyncio
import logging
from contextlib import suppress

from mcp import Client
from mcp.types import CallToolResult, TextContent

from counterfoil.client import Action, AsyncClient, LedgerError, Pending, Unknown
from counterfoil.mcp.child import hear_out
from counterfoil.mcp.keys import Keys
from counterfoil_events.values import ActionClass, Json, Status

logger = logging.getLogger("counterfoil")
POLL_SECONDS = 0.25
AGAIN = "To ask again, make the same call with the same arguments."


class ToolError(Exception):
    """The server's result has `isError`, which does not say that nothing happened."""


def advising(text: str) -> CallToolResult:
    """Without `isError`, a host rejects plain text from a tool that has an output schema."""
    return CallToolResult(content=[TextContent(text=text)], is_error=True)


class Calling:
    def __init__(self, ledger: AsyncClient, child: Client, wait: float) -> None:
        self._ledger, self._child, self._wait, self._keys = ledger, child, wait, Keys(ledger)
        self.tasks: set[asyncio.Task[CallToolResult]] = set()

    async def call(self, tool: str, payload: Json) -> CallToolResult:
        left = asyncio.Event()
        task = asyncio.create_task(self._see_through(tool, payload, left))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        try:
            return await asyncio.shield(task)
        finally:
            left.set()

    async def _see_through(self, tool: str, payload: Json, left: asyncio.Event) -> CallToolResult:
        try:
            action = await self._keys.action_for(tool, payload)
            gives_up = asyncio.get_running_loop().time() + self._wait
            while action.status is Status.PENDING and asyncio.get_running_loop().time() < gives_up:
                if left.is_set():
                    break
                await asyncio.sleep(POLL_SECONDS)
                action = await self._ledger.get(action)
        except LedgerError as error:
            return advising(str(error))
        if left.is_set():
            await self._cancel(action, left)
            return advising("The request was cancelled.")
        cancelling = asyncio.create_task(self._cancel(action, left))
        try:
            return await self._run(action, tool, payload)
        finally:
            if left.is_set():
                await cancelling
            cancelling.cancel()

    async def _cancel(self, action: Action, left: asyncio.Event) -> None:
        await left.wait()
        try:
            await self._ledger.cancel(action)
        except LedgerError as error:
            logger.warning("%s could not be cancelled: %s", action.id, error)

    async def _run(self, action: Action, tool: str, payload: Json) -> CallToolResult:
        is_read, result = action.action_class is ActionClass.READ, None

        async def forward() -> Json | None:
            """A read is never replayed, so what it read stays out of the log."""
            nonlocal result
            result = await hear_out(self._child, tool, payload, action)
            if result.is_error:
                raise ToolError
            return None if is_read else result.model_dump(mode="json", by_alias=True, exclude_none=True)

        try:
            repeat = action.key.startswith("mcp:after:")
            stored = await self._ledger.govern_async(tool, payload, forward, key=action.key, repeat=repeat)
        except LedgerError as error:
            if error.action and error.action.is_open and not is_read:
                self._keys.remember(error.action)
            return _explained(error, result, is_read)
        if result:
            return result
        with suppress(ValueError):
            return CallToolResult.model_validate(stored)
        return advising(f"{action.id} was executed, so do not do it again. Its result was not kept.")


def _explained(error: LedgerError, result: CallToolResult | None, is_read: bool) -> CallToolResult:
    """The server's own words come first."""
    advice = advising(f"{error} {AGAIN}" if isinstance(error, Pending | Unknown) else str(error))
    if result is None and isinstance(error, Unknown) and error.__cause__:
        result = advising(f"The server failed: {error.__cause__}")
    if result is None:
        return advice
    return result if is_read else result.model_copy(update={"content": [*result.content, *advice.content]})
