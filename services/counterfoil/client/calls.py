"""The ledger's operations as methods. Both clients use these, so each is written once."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack
from urllib.parse import urlencode

from counterfoil.client.channel import Channel
from counterfoil.client.payloads import as_json, as_payload
from counterfoil_events.values import Json
from counterfoil_events.views import ActionView, Page, RunUndone, RunView

if TYPE_CHECKING:
    from counterfoil_projections.evidence import Evidence

Ref = ActionView | str
"""An action, or its id."""


class Details(TypedDict, total=False):
    """The rest of a proposal."""

    target: str
    preconditions: Sequence[Mapping[str, Any]]
    run: str
    step: str
    on_behalf_of: str
    classification: str
    repeat: bool
    supersedes: str
    traceparent: str


class Calls:
    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 15) -> None:
        """By default from COUNTERFOIL_URL and COUNTERFOIL_TOKEN. A lost ledger is tried for `patience` seconds."""
        self.channel = Channel(url, token, patience)

    async def act(self, op: str, action: Ref, body: Json | None = None, wait: float | None = None) -> ActionView:
        query = "" if wait is None else f"wait={wait}"
        return ActionView.model_validate(await self.channel.call(op, _id(action), body, query, wait or 0))

    async def propose(
        self,
        tool: str,
        payload: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        wait: float = 30,
        cancel_on_disconnect: bool = False,
        **details: Unpack[Details],
    ) -> ActionView:
        """Returns once the action needs a person, its call has ended, or `wait` is over. `key` defaults to run:step."""
        body = {"tool": tool, "key": key, "payload": as_payload(payload or {}), **as_payload(details)}
        query = f"wait={wait}" + "&cancel_on_disconnect=true" * cancel_on_disconnect
        return ActionView.model_validate(await self.channel.call("actions.propose", "", body, query, wait))

    async def get(self, action: Ref) -> ActionView:
        return await self.act("actions.get", action)

    async def wait(self, action: Ref, seconds: float = 30, *, until: Literal["rest", "end"] = "end") -> ActionView:
        """Waits through approval and unknowns until the action is resolved, and returns it as it then stands."""
        query = f"wait={seconds}&until={until}"
        return ActionView.model_validate(await self.channel.call("actions.get", _id(action), None, query, seconds))

    async def approve(self, action: Ref, *, digest: str | None = None, wait: float = 30) -> ActionView:
        """Approves the action as it was shown: pass the one that you looked at, or its id and digest."""
        shown = digest or (action.digest if isinstance(action, ActionView) else None)
        if shown is None and isinstance(action, str):
            raise TypeError("an approval binds what was shown: pass the action itself, or its id with digest=")
        return await self.act("actions.approve", action, {"digest": shown}, wait)

    async def reject(self, action: Ref, reason: str | None = None) -> ActionView:
        return await self.act("actions.reject", action, {"reason": reason})

    async def cancel(self, action: Ref, *, wait: float = 0) -> ActionView:
        return await self.act("actions.cancel", action, None, wait)

    async def reconcile(self, action: Ref, *, wait: float = 30) -> ActionView:
        return await self.act("actions.reconcile", action, None, wait)

    async def release(self, action: Ref, *, note: str, reason: str, evidence: str | None = None) -> ActionView:
        return await self.act("actions.release", action, {"note": note, "reason": reason, "evidence": evidence})

    async def undo(self, action: Ref, *, version: int | str | None = None, wait: float = 30) -> ActionView:
        """Returns the compensation."""
        return await self.act("actions.undo", action, {"version": version}, wait)

    async def evidence(self, action: Ref) -> "Evidence":
        from counterfoil_projections.evidence import Evidence  # it loads every event, which most agents never need

        return Evidence.model_validate(await self.channel.call("actions.evidence", _id(action)))

    async def actions(self, /, **filters: str | bool | int | None) -> Page:
        """One page, oldest first. Filters: key, status, outcome, principal, tool, run, stale, after and limit."""
        return Page.model_validate(await self.channel.call("actions.search", query=_query(**filters)))

    async def run(self, name: str, *, principal: str | None = None) -> RunView:
        return RunView.model_validate(await self.channel.call("runs.get", query=_query(name=name, principal=principal)))

    async def undo_run(self, name: str, *, principal: str | None = None, wait: float = 30) -> RunUndone:
        query = _query(name=name, principal=principal, wait=wait)
        return RunUndone.model_validate(await self.channel.call("runs.undo", query=query, wait=wait))

    async def tools(self) -> dict[str, str]:
        """The tools that this token's roles have, each with its class."""
        return dict((await self.channel.call("authority.me"))["tools"])


def _id(action: Ref) -> str:
    if not isinstance(action, ActionView | str):
        raise TypeError(f"give an action or its id, not a {type(action).__name__}; an error has it as .action")
    return action if isinstance(action, str) else action.id


def _query(**parameters: Any) -> str:
    return urlencode({name: as_json(value) for name, value in parameters.items() if value is not None})
