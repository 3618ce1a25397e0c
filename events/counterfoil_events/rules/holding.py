"""A tool with no `call` runs in its caller, under a claim that one invocation holds and keeps alive.

By the time a command is here, its `holder` is no longer the secret but the ticket that derives from it.
"""

from datetime import timedelta

from pydantic_core import to_json

from counterfoil_events import action_events as ev
from counterfoil_events import commands as cmd
from counterfoil_events.action import Action, Claim
from counterfoil_events.authority import Actor
from counterfoil_events.refusals import Refusal
from counterfoil_events.replies import MAX_KEPT_BYTES, as_reference
from counterfoil_events.rules import access, calls, cancelling, reconciling
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import Phase
from counterfoil_events.values import Outcome

MAX_OFFER_AGE = timedelta(seconds=30)  # one that the topic delivers again has nobody behind it


def obey(step: Step, action: Action, actor: Actor, command: cmd.Held | cmd.BeginQuery | cmd.AnswerQuery) -> None:
    """A claim is only checked here. `claiming` makes it, when the action's turn comes."""
    claim = _claim_of(action, command) if isinstance(command, cmd.Held) else None
    if claim is None or not action.original:  # a compensation's worker may report even after it lost its role
        access.must_see(step.authority, actor, action)
        if not access.may_run(step.authority, actor, action):
            raise Refusal("forbidden", f"{actor.name} may not run this action")
    match command:
        case cmd.ClaimAction():
            pass
        case cmd.KeepAlive() if claim:
            if not claim.returned and (claim.ended_at is None or claim.outcome is Outcome.UNKNOWN):
                step.emit(action, ev.ClaimKeptAlive, attempt=claim.attempt, deadline=step.now + claim.lease)
        case cmd.EndCall() if claim:
            _end(step, action, claim, command)
        case cmd.BeginQuery() if action.claims and action.claims[-1].is_held:
            pass
        case cmd.AnswerQuery() if action.claims and action.claims[-1].is_held:
            now = reconciling.question_now(step, action, actor.name, action.claims[-1].policy_revision)
            began = {"began": command.question.began, "claims": command.question.claims}
            question = now.model_copy(update=began | {"final": now.final and command.question.final})
            verdict = cmd.Verdict(outcome=command.outcome, reason=command.reason)
            reconciling.query_ended(step, action, cmd.ReportQuery(question=question, verdict=verdict))
        case _:
            raise Refusal("not_held", "this caller holds no claim on this action")


def _claim_of(action: Action, command: cmd.Held) -> Claim | None:
    return next((claim for claim in action.claims if claim.ticket == command.holder), None)


def _end(step: Step, action: Action, claim: Claim, command: cmd.EndCall) -> None:
    """A value that is too large to keep changes no verdict."""
    if command.stopped and command.outcome is not Outcome.EXECUTED:
        stop = cmd.ReportStop(attempt=claim.attempt, acknowledged=True, reason="the tool acknowledged the request")
        cancelling.stop_answered(step, action, stop)
    receipt = command.value if len(to_json(command.value)) <= MAX_KEPT_BYTES else None
    named = receipt.get("id") if isinstance(receipt, dict) else None
    reference = as_reference(named) if command.outcome is Outcome.EXECUTED else None
    verdict = cmd.Verdict(outcome=command.outcome, reason=command.reason, receipt=receipt, reference=reference)
    calls.call_ended(step, action, cmd.ReportCall(ticket=command.holder, verdict=verdict, returned=True))


def stands(step: Step, action: Action, request: cmd.Request) -> bool:
    """Whether this is an offer to run the present attempt, from a caller who still may."""
    command, actor = request.command, request.caller and step.authority.actors.get(request.caller.name)
    if not (isinstance(command, cmd.ClaimAction) and actor and request.caller):
        return False
    fresh = request.published_at is None or step.now - request.published_at < MAX_OFFER_AGE
    entitled = actor.token_serial == request.caller.token_serial and access.may_run(step.authority, actor, action)
    return fresh and entitled and command.attempt == action.attempt and _claim_of(action, command) is None


def wait_is_over(action: Action, command: cmd.Held) -> bool:
    """An offer waits for its turn, and a sign of life for a cancel to pass on."""
    if isinstance(command, cmd.ClaimAction):
        return action.phase is not Phase.APPROVED or action.attempt != command.attempt
    claim = _claim_of(action, command)
    return not isinstance(command, cmd.KeepAlive) or claim is None or claim.returned or claim.cancel is not None
