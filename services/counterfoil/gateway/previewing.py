"""What an approver is shown: the request as it will leave, and the record as the target has it now."""

import asyncio
import json
import os
from typing import Any

from counterfoil.dispatcher.errands import Errand
from counterfoil.dispatcher.transport import SendOnceTransport
from counterfoil.gateway import queries
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil_events import outbound
from counterfoil_events.action import UNPROPOSED, Action
from counterfoil_events.action_events import Original
from counterfoil_events.commands import ReportPreconditions
from counterfoil_events.effects import ReadPreconditions
from counterfoil_events.explaining import CLASSES
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import claiming
from counterfoil_events.rules.access import approving_role
from counterfoil_events.tool import Tool
from counterfoil_events.values import Json, Status, Version
from counterfoil_events.views import ActionView, View

READ_SECONDS = 3


class Sending(View):
    """Each ${VARIABLE} is left as its name."""

    method: str
    url: str
    headers: dict[str, str]
    body: str


class Difference(View):
    """Both values are JSON text."""

    field: str
    now: str | None
    """Null if the record has no such field."""
    sent: str


class Present(View):
    """The first precondition's record. It is read again before the claim."""

    unread: str | None = None
    """Why it is not known."""
    state: Any = None
    version: Version | None = None
    changes: list[Difference] = []
    outdated: list[str] = []
    """Each stated version that the target no longer has, for which the claim would be refused."""


class Preview(View):
    action: ActionView
    """Approve with its `digest`."""
    description: str | None
    meaning: str
    """The class in plain words."""
    request: Sending | None
    note: str | None
    """Why there is no request to show, or what in it is not fixed yet."""
    present: Present
    twin: ActionView | None


def as_action(view: ActionView) -> Action:
    """As much of it as templates and the rules of access read."""
    asked = {name: getattr(view, name) for name in ("key", "target", "payload", "preconditions")}
    proposal = UNPROPOSED.model_copy(update=asked | {"tool": view.tool or UNPROPOSED.tool})
    original = Original(**view.original) if view.original else None
    return Action(view.id, proposal=proposal, proposer=view.proposer, principal=view.principal, original=original)


async def preview(gateway: Gateway, call: Call[None, queries.Nothing]) -> Preview:
    """What approving would send, and what that changes. For those who may approve the action."""
    view = (await gateway.inspect(call.caller, call.action)).view
    actor = await gateway.actor(call.caller)  # second, so that the policy is no older than the digest
    action, tools = as_action(view), gateway.authority.policy.tools
    if not approving_role(gateway.authority, actor, action):
        raise Refusal("forbidden", f"only a person whose role approves {view.tool} may decide")
    tool = tools.get(action.proposal.tool)
    if view.status is not Status.PENDING or tool is None:
        raise Refusal("already_decided", f"it waits for nobody: it is now {view.status}", action=view)
    present = await _present(gateway, action, claiming.reader(gateway.authority, action, tool))
    request, note = _sending(tool, action.names(), present)
    sent = json.loads(request.body) if request and request.body and tool.form is None else view.payload
    return Preview(
        action=view,
        description=tool.description,
        meaning=CLASSES[view.action_class or tool.action_class],
        request=request,
        note=note,
        present=present if present.unread else present.model_copy(update={"changes": _changes(present.state, sent)}),
        twin=(await gateway.inspect(call.caller, view.twin)).view if view.twin else None,
    )


async def _present(gateway: Gateway, action: Action, reader: Tool | None) -> Present:
    if reader is None:
        return Present(unread="this tool has no query that reads the record")
    if not gateway.router.local:
        return Present(unread="only a process that runs the ledger has the target's credentials, and this one does not")
    effect = ReadPreconditions(action.id, reader, action.names(), 0, claiming.records(action), keep_prior=True)
    try:
        async with SendOnceTransport() as transport, asyncio.timeout(READ_SECONDS):
            read = await Errand(effect, transport, os.environ).run(gateway.keeper.clock, 0)
    except TimeoutError:
        return Present(unread=f"the target did not answer within {READ_SECONDS} s")
    assert isinstance(read, ReportPreconditions)
    if read.error:
        return Present(unread=read.error)
    outdated = [refusal.detail for refusal in claiming.objections(action, read)]
    return Present(state=read.prior, version=read.versions[0], outdated=outdated)


def _sending(tool: Tool, names: Json, present: Present) -> tuple[Sending | None, str | None]:
    if not tool.call:
        return None, "The ledger sends nothing: the caller runs this tool itself, with this payload."
    live = {"version": present.version, "prior": present.state if "prior" in tool.names else None}
    later = {name: value for name, value in live.items() if value is not None and name not in names}
    try:
        method, url, headers, body = outbound.call(
            tool, names | later, {name: f"${{{name}}}" for name in tool.variables}
        )
    except Refusal as refusal:
        return None, f"The request cannot be shown before the record is read: {refusal.detail}."
    unfixed = later or (tool.precondition and "version" not in names)
    note = "What it takes from the record, such as its version, is read again just before it is sent."
    return Sending(method=method, url=url, headers=headers, body=body.decode()), note if unfixed else None


def _changes(state: Any, sent: Any) -> list[Difference]:
    if not (isinstance(state, dict) and isinstance(sent, dict)):
        state, sent = {"(all)": state}, {"(all)": sent}
    now = {field: json.dumps(value, ensure_ascii=False) for field, value in state.items()}
    return [
        Difference(field=field, now=now.get(field), sent=json.dumps(value, ensure_ascii=False))
        for field, value in sent.items()
        if field not in state or state[field] != value or type(state[field]) is not type(value)
    ]
