"""Operations on a run. A run has no record of its own: it is its steps' actions."""

from datetime import UTC, datetime

from counterfoil.gateway import actions, queries
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil_events.commands import UndoAction
from counterfoil_events.refusals import Refusal
from counterfoil_events.runs import run_status
from counterfoil_events.values import ActionClass, Outcome
from counterfoil_events.views import ActionView, LeftStanding, RunUndone, RunView
from counterfoil_projections.listing import Search, Viewer


async def get(gateway: Gateway, call: Call[None, queries.Run]) -> RunView:
    """A run's status and its steps."""
    steps = await _steps(gateway, call.query, await actions.viewer(gateway, call.caller))
    return RunView(run=call.query.name, status=run_status(steps), steps=steps)


async def undo(gateway: Gateway, call: Call[queries.Nothing, queries.UndoingRun]) -> RunUndone:
    """Undo a run's steps, last first. While one may yet take effect or be undone, those before it stay."""
    clock, compensations, left, blocker = gateway.keeper.clock, [], [], None
    ends = clock.monotonic() + call.query.wait
    viewer = await actions.viewer(gateway, call.caller)
    viewer = viewer and viewer._replace(approves=viewer.approves + viewer.undoes)
    for step in sorted(await _steps(gateway, call.query, viewer), key=_when_it_ran)[::-1]:
        reason = None
        unresolved = step.is_open or step.outcome is Outcome.UNKNOWN
        if step.action_class is ActionClass.READ or not (unresolved or step.outcome is Outcome.EXECUTED):
            continue
        if blocker:
            reason = f"the later step {blocker} must be resolved first"
        elif unresolved:
            reason = "its outcome is unknown" if step.outcome is Outcome.UNKNOWN else "it still waits; cancel it first"
            blocker = None if step.disposition else step.key
        else:
            order = Call(call.caller, None, None)  # a command id names one command, and these are several
            try:
                answer = await gateway.order(order, UndoAction(), step.id, max(0, ends - clock.monotonic()))
            except Refusal as refusal:
                reason, blocker = str(refusal), None if refusal.code == "cannot_undo" else step.key
            else:
                compensations.append(undone := answer.view)
                if undone.outcome is not Outcome.EXECUTED:
                    reason, blocker = f"its compensation is {undone.status}: {undone.detail or 'not ended'}", step.key
        if reason:
            left.append(LeftStanding(action=step.id, key=step.key, reason=reason))
    steps = await _steps(gateway, call.query, viewer)
    return RunUndone(
        run=call.query.name, status=run_status(steps), steps=steps, compensations=compensations, not_undone=left
    )


def _when_it_ran(step: ActionView) -> datetime:
    """A step that was approved or retried late ran after steps that were proposed after it."""
    return step.claimed_at or step.proposed_at or datetime.max.replace(tzinfo=UTC)


async def _steps(gateway: Gateway, run: queries.Run, viewer: Viewer | None) -> list[ActionView]:
    """All of them or none, because a status drawn from some steps could be false."""
    principals = sorted({step.principal for step in await _all(gateway, run.name, run.principal, viewer)})
    if viewer and viewer.name in principals:
        principals = [viewer.name]
    if not principals:
        raise Refusal("not_found", f'there is no run "{run.name}"')
    if len(principals) > 1:
        raise Refusal("invalid", f'principal: run "{run.name}" is used by {", ".join(principals)}; say whose you mean')
    steps = await _all(gateway, run.name, principals[0], None)
    if viewer and not all(viewer.sees(step) or step.action_class is ActionClass.READ for step in steps):
        raise Refusal("forbidden", f'run "{run.name}" has steps that {viewer.name} may not see')
    return [step for step in steps if viewer is None or viewer.sees(step)]


async def _all(gateway: Gateway, run: str, principal: str | None, viewer: Viewer | None) -> list[ActionView]:
    steps: list[ActionView] = []
    after = None
    while True:
        page = await gateway.layers.search(Search(run=run, principal=principal, after=after, limit=1000), viewer)
        if page.behind:
            raise Refusal("layer_behind", "the outcomes projector is behind, so a step could be missing")
        steps, after = steps + page.items, page.next
        if after is None:
            return steps
