"""What the adapters share: a call's key, what is stored of its result, and what the model is told."""

import json
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any, TypedDict, Unpack

from counterfoil.client import AsyncClient, Client, LedgerError
from counterfoil.client.payloads import as_json, as_payload
from counterfoil_events.values import Json, Status

logger = logging.getLogger("counterfoil")
STORED = "tool_result"
NO_RESULT = "Go on: this was executed, so do not do it again. Its result was not kept."


class Options(TypedDict, total=False):
    skip: Collection[str]
    """Tools that run without the ledger."""
    status: Mapping[str, Callable[..., Any]]
    """By tool: takes its arguments by name, and says whether it took effect."""
    no_effect: tuple[type[BaseException], ...]


class Failed(Exception):
    """The tool failed, in words that it meant for the model."""


class Harmless(Exception):
    """The adapter knows that the call had no effect."""


@dataclass
class Call:
    tool: str
    arguments: Mapping[str, Any]
    place: object
    """Where in the agent's run the model asked. It is the same after a retry or a resume, and nowhere else."""
    store: Callable[[Any], Any]
    restore: Callable[[Any], Any]
    say: Callable[[str], Any] = str

    @property
    def key(self) -> str:
        named = json.dumps([self.place, self.tool, as_payload(self.arguments)], sort_keys=True)
        return f"{self.tool}:{sha256(named.encode()).hexdigest()[:32]}"

    def stored(self, result: Any) -> Json | None:
        """Never raises: the effect has happened."""
        with suppress(Exception):
            return {STORED: as_json(self.store(result))}
        return None

    def replayed(self, receipt: Any) -> Any:
        """Any other receipt is the target's answer to a tool that has a `call` in the policy."""
        if isinstance(receipt, dict) and receipt.keys() == {STORED}:
            return self.restore(receipt[STORED])
        return self.say(NO_RESULT if receipt is None else json.dumps(receipt, ensure_ascii=False))


class Gate:
    def __init__(self, ledger: Client | AsyncClient | None, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"there is no option {min(unknown)}; the options are {', '.join(Options.__annotations__)}")
        if isinstance(skip := options.get("skip", ()), str):
            raise TypeError(f"skip takes a list of names, as in [{skip!r}]")
        self.ledger, self.skip = ledger or Client(), frozenset(skip)
        self.no_effect, self._status = options.get("no_effect", ()), options.get("status", {})

    def run(self, call: Call, function: Callable[[], Any]) -> Any:
        """The function's own result if it ran now, and otherwise the one that was stored."""
        fresh = []

        def run() -> Json | None:
            fresh.append(function())
            return call.stored(fresh[0])

        receipt = self.ledger.govern(call.tool, call.arguments, run, **self._settings(call))
        return fresh[0] if fresh else call.replayed(receipt)

    async def run_async(self, call: Call, function: Callable[[], Awaitable[Any]]) -> Any:
        fresh = []

        async def run() -> Json | None:
            fresh.append(await function())
            return call.stored(fresh[0])

        receipt = await self.ledger.govern_async(call.tool, call.arguments, run, **self._settings(call))
        return fresh[0] if fresh else call.replayed(receipt)

    def _settings(self, call: Call) -> dict[str, Any]:
        status, harmless = self._status.get(call.tool), (Harmless, *self.no_effect)
        return {"key": call.key, "status": status and partial(status, **call.arguments), "no_effect": harmless}


def question(error: LedgerError) -> Json | None:
    """What to show the person whom the action waits for, if it waits for one."""
    if error.action is None or error.code != Status.PENDING:
        return None
    return error.action.model_dump(mode="json", include={"id", "digest", "tool", "payload", "advice"})


def advice(error: LedgerError) -> str:
    """A tool's own exception goes to the log, because its message could hold a secret."""
    text = f"{error.advice} ({error.code}: {error.detail})"
    if isinstance(error.__cause__, Failed):
        return f"{text} The tool said: {error.__cause__}"
    if error.__cause__:
        logger.warning("%s", error.detail, exc_info=error.__cause__)
    return text
