"""An approved action waits for its turn, has its preconditions read, and is claimed."""

from collections.abc import Iterator

from counterfoil_events import action_events as ev
from counterfoil_events import outbound
from counterfoil_events.action import Action
from counterfoil_events.authority import Authority
from counterfoil_events.commands import ReportPreconditions
from counterfoil_events.effects import ReadPreconditions, Send
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import proposing
from counterfoil_events.rules.marks import holds_up_its_run, run_mark
from counterfoil_events.rules.permits import Permit
from counterfoil_events.rules.step import Step
from counterfoil_events.templates import fill_url
from counterfoil_events.tool import Tool
from counterfoil_events.values import UNDO_OPEN, ActionClass, Json, Outcome


def claim(step: Step, action: Action, permit: Permit, reading: ReportPreconditions | None) -> None:
    tool, facts = permit.tool, step.facts
    offer = None if tool.call else facts.offer(action)
    if facts.halted or not (tool.call or offer):
        return
    if action.outcome is Outcome.UNKNOWN and not proposing.may_resend(step, action, action.proposal):
        raise Refusal("attempts_exhausted", "an earlier attempt is unknown, and it is too late to repeat it safely")
    if action.proposal.run and (blocker := run_blocker(step, action, closed=False)):
        facts.wait_for(action, blocker)
        return
    checker = reader(step.authority, action, tool)
    if not facts.take_turn(action, locks(action, checker) if checker else []):
        return

    read: Json = {}
    if checker:
        if reading is None or reading.sequence != action.sequence:
            if not step.busy(action, ReadPreconditions):
                keep_prior = not action.original and _needs_prior(step.authority, tool)
                effect = ReadPreconditions(
                    action.id, checker, action.names(), action.sequence, records(action), keep_prior
                )
                step.effects.append(effect)
            return
        _must_hold(action, reading)
        read = {"versions": reading.versions, "prior": reading.prior}
        live = {"version": reading.versions[0], "prior": reading.prior}
        outbound.rehearse(tool, action.names() | {name: value for name, value in live.items() if value is not None})

    ticket, deadline = offer.holder if offer else facts.ticket(), step.now + tool.timeout
    step.emit(
        action,
        ev.ActionClaimed,
        ticket=ticket,
        role=permit.role,
        grant_revision=permit.grant_revision,
        delegation_revision=permit.delegation_revision,
        policy_revision=step.authority.policy_revision,
        deadline=deadline,
        settle_lag=tool.settle_lag,
        abortable=tool.abortable,
        status_query=bool(tool.status or (offer and offer.status_query)),
        **read,
    )
    if tool.call:
        step.effects.append(
            Send(action.id, tool, action.names(), action.attempt, ticket, deadline, action.proposal.traceparent)
        )


def reader(authority: Authority, action: Action, tool: Tool) -> Tool | None:
    """The tool whose precondition query reads this action's record. A restore may borrow its original's."""
    if not tool.precondition and action.original and action.original.restores:
        tool = authority.policy.tools.get(action.original.tool, tool)
    return tool if tool.precondition else None


def _needs_prior(authority: Authority, tool: Tool) -> bool:
    undo = authority.policy.tools.get(tool.compensation or "", tool)
    return tool.action_class is ActionClass.REVERSIBLE or "prior" in tool.names | undo.names


def locks(action: Action, reader: Tool) -> list[str]:
    """One principal's conditional writes to one URL run one at a time."""
    urls = [fill_url(reader.precondition or "", names, None) for names in records(action)]
    return [] if action.action_class is ActionClass.READ else [f"{action.id[-4:]} {url}" for url in urls]


def run_blocker(step: Step, action: Action, *, closed: bool) -> Action | None:
    """An earlier step that ended unknown, or any step that is being undone."""
    for other in step.facts.tagged(run_mark(action)):
        if other is not action and holds_up_its_run(other):
            being_undone = other.revoke_window in UNDO_OPEN
            if (being_undone or other.order < action.order) and closed == bool(other.disposition and not being_undone):
                return other
    return None


def records(action: Action) -> list[Json]:
    """The names with which to read each precondition."""
    names = action.names()
    return [names | stated.model_dump(exclude_none=True) for stated in action.proposal.preconditions] or [names]


def _must_hold(action: Action, reading: ReportPreconditions) -> None:
    if reading.error:
        raise Refusal("precondition_unanswerable", reading.error)
    for refusal in objections(action, reading):
        raise refusal


def objections(action: Action, reading: ReportPreconditions) -> Iterator[Refusal]:
    """One for each stated version that the target does not confirm."""
    for stated, live in zip(action.proposal.preconditions, reading.versions, strict=False):
        record = stated.record or "the record"
        if stated.version is not None and live is None:
            yield Refusal("precondition_unanswerable", f"the target's answer gives no version for {record}")
        elif stated.version is not None and str(stated.version) != str(live):
            yield Refusal("precondition_failed", f"{record} is at version {live}, not {stated.version}")
