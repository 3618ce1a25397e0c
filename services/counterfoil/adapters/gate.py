"""What the adapters share: a call's key, what is stored of its result, and what the model is told."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import count
from typing import Any, TypedDict, Unpack

from counterfoil.client import Action, AsyncClient, Client, LedgerError, Refused, current_action
from counterfoil.client.calls import Details
from counterfoil.client.clients import _submit
from counterfoil.client.errors import of_action
from counterfoil.client.governing import Errors, exceptions
from counterfoil.client.payloads import as_json, as_payload
from counterfoil_events.identity import action_id
from counterfoil_events.values import ActionClass, Json, Status

logger = logging.getLogger("counterfoil")
REST_SECONDS = 30  # as long as a proposal waits
STORED = "tool_result"
WITHHELD = {"tool_result_withheld": True}
QUESTION = {"id", "digest", "tool", "payload", "advice"}
NO_RESULT = "Go on: this was executed, so do not do it again. Its result was not kept."


class Options(TypedDict, total=False):
    skip: Collection[str]
    """Tools that run without the ledger."""
    status: Mapping[str, Callable[..., Any]]
    """By tool: takes its arguments by name, and says whether it took effect."""
    no_effect: Errors
    on_behalf_of: Callable[[Any], str | None]
    """Takes the context that you gave the run, and names the person whose authority the agent uses."""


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
    context: Any
    store: Callable[[Any], Any]
    restore: Callable[[Any], Any]
    say: Callable[[str], Any] = str
    asked: Json | None = None
    """What the model sent, where the tool is given something else."""
    payload: Json | None = None
    """What the ledger is told, where that is less than the arguments."""

    @property
    def key(self) -> str:
        asked = as_payload(self.arguments if self.asked is None else self.asked)
        named = json.dumps([self.place, self.tool, asked], sort_keys=True)
        return f"{self.tool}:{sha256(named.encode()).hexdigest()[:32]}"

    def stored(self, result: Any) -> Json | None:
        """Never raises: the effect has happened. What a read returned stays out of the log."""
        if current_action().action_class is ActionClass.READ:
            return WITHHELD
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
        if not callable(on_behalf_of := options.get("on_behalf_of", lambda _: None)):
            raise TypeError("on_behalf_of takes a function of the run's context, as in lambda context: context.user")
        self.ledger, self.skip, self._on_behalf_of = ledger or Client(), frozenset(skip), on_behalf_of
        self.no_effect, self._status = exceptions(options.get("no_effect", ())), options.get("status", {})
        self._name = ""

    def run(self, call: Call, function: Callable[[], Any]) -> Any:
        """The function's own result if it ran now, and otherwise the one that was stored. A read runs again."""
        fresh = []

        def run() -> Json | None:
            fresh.append(function())
            return call.stored(fresh[0])

        _unless_spent(_submit(self._look(call.key, self._details(call))).result())
        for settings in self._readings(call):
            receipt = self.ledger.govern_blocking(function=run, **settings)
            if fresh or receipt != WITHHELD:
                break
        return fresh[0] if fresh else call.replayed(receipt)

    async def run_async(self, call: Call, function: Callable[[], Awaitable[Any]]) -> Any:
        fresh = []

        async def run() -> Json | None:
            fresh.append(await function())
            return call.stored(fresh[0])

        _unless_spent(await self.look(call))
        for settings in self._readings(call):
            receipt = await self.ledger.govern_async(function=run, **settings)
            if fresh or receipt != WITHHELD:
                break
        return fresh[0] if fresh else call.replayed(receipt)

    async def propose(self, call: Call) -> Action:
        _unless_spent(await self.look(call))
        proposing = self.ledger._calls.propose(call.tool, call.arguments, key=call.key, **self._details(call))
        return await asyncio.wrap_future(_submit(proposing))

    async def look(self, call: Call, seconds: float = REST_SECONDS) -> Action | None:
        """The call's action once it is at rest, if it has one. Unlike a proposal, this starts no attempt."""
        return await asyncio.wrap_future(_submit(self._look(call.key, self._details(call), seconds)))

    async def _look(self, key: str, details: Details, seconds: float = REST_SECONDS) -> Action | None:
        calls = self.ledger._calls
        self._name = self._name or (await calls.channel.call("authority.me"))["name"]
        with suppress(Refused):
            return await calls.wait(action_id(details.get("on_behalf_of", self._name), key), seconds, until="rest")
        return None

    def _details(self, call: Call) -> Details:
        person = self._on_behalf_of(call.context)
        return Details() if person is None else Details(on_behalf_of=person)

    def _readings(self, call: Call) -> Iterator[dict[str, Any]]:
        """What to govern: the call, and then each further reading of a read."""
        status, key = self._status.get(call.tool), call.key
        for nth in count():
            yield {
                "tool": call.tool,
                "payload": call.arguments if call.payload is None else call.payload,
                "key": f"{key}:again:{nth}" if nth else key,
                "status": status and partial(status, **call.arguments),
                "no_effect": (Harmless, *self.no_effect),
                **self._details(call),
            }


def _unless_spent(action: Action | None) -> None:
    """A person approved it, and it failed. Another attempt would pause the run again, and the model never hear."""
    if action and action.digest and action.status is Status.RELEASED:
        raise of_action(action)


def question(error: LedgerError) -> Json | None:
    """What to show the person whom the action waits for, if it waits for one."""
    if error.action is None or error.code != Status.PENDING:
        return None
    return error.action.model_dump(mode="json", include=QUESTION)


def advice(error: LedgerError) -> str:
    """A tool's own exception goes to the log, because its message could hold a secret."""
    text = f"{error.advice} ({error.code}: {error.detail})"
    if isinstance(error.__cause__, Failed):
        return f"{text} The tool said: {error.__cause__}"
    if error.__cause__:
        logger.warning("%s", error.detail, exc_info=error.__cause__)
    return text
