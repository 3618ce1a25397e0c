"""Asking the target what happened, and closing a claim about which it cannot be asked."""

from datetime import timedelta

from counterfoil_events import action_events as ev
from counterfoil_events.action import Action
from counterfoil_events.authority import Actor
from counterfoil_events.commands import Question, ReconcileAction, ReleaseAction, ReportQuery
from counterfoil_events.effects import Ask
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import access, calls
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import Phase
from counterfoil_events.values import Outcome, ReleaseReason

ZERO = timedelta(0)


def reconcile(step: Step, action: Action, actor: Actor, command: ReconcileAction) -> None:
    """An effect is final, so a repeated callback asks nothing. A release is not: the target may have news."""
    if command.todays_policy:
        access.must_be_admin(actor)
    if action.outcome not in (Outcome.UNKNOWN, Outcome.NOT_EXECUTED):
        return
    revision = step.authority.policy_revision if command.todays_policy else action.claims[-1].policy_revision
    if action.outcome is Outcome.UNKNOWN:
        if not _ask(step, action, actor.name, revision):
            raise Refusal("no_status_query", f"{action.proposal.tool} has no status query: target-status-unavailable")
    elif (tool := step.authority.tool_at(action.proposal.tool, revision)) and tool.asks_by_name:
        _ask(step, action, actor.name, revision)  # any other query could find the effect of a twin that ran since


def prompt(step: Step, action: Action, by: str | None) -> None:
    if action.outcome is Outcome.UNKNOWN and action.phase is not Phase.IN_FLIGHT and not step.busy(action, Ask):
        _ask(step, action, by, action.claims[-1].policy_revision)


def _ask(step: Step, action: Action, by: str | None, revision: int) -> bool:
    tool = step.authority.tool_at(action.proposal.tool, revision)
    if tool is None or tool.status is None:
        return False
    step.effects.append(Ask(action.id, tool, action.names(), question_now(step, action, by, revision)))
    return True


def question_now(step: Step, action: Action, by: str | None, revision: int) -> Question:
    wait = _until_no_is_final(step, action) if action.outcome is Outcome.UNKNOWN else None
    final = wait is not None and wait <= ZERO
    return Question(asked_by=by, began=step.now, claims=len(action.claims), final=final, policy_revision=revision)


def _until_no_is_final(step: Step, action: Action) -> timedelta | None:
    """None while a call is open. The lag must pass on the wall clock and on the owner's own."""
    if action.calling:
        return None
    watched = step.facts.watched(action)
    return max(
        claim.settle_lag - min(watched, step.now - claim.ended_at)
        for claim in action.claims
        if claim.ended_at and claim.outcome is Outcome.UNKNOWN
    )


def until_next_query(step: Step, action: Action) -> timedelta | None:
    """When the ledger will next ask by itself."""
    if action.outcome is not Outcome.UNKNOWN or action.phase is Phase.IN_FLIGHT or step.busy(action, Ask):
        return None
    tool, since = step.frozen_tool(action), action.unknown_since
    if tool is None or tool.status is None or since is None:
        return None
    times = [since + delay for delay in tool.reconcile_after]
    waits = [time - step.now for time in times if action.asked_at is None or time > action.asked_at]
    if action.ask_again and (wait := _until_no_is_final(step, action)) is not None:
        waits.append(wait)
    return min(waits, default=None)


def _is_final(action: Action, question: Question) -> bool:
    """It was final when it began, and nothing that has come since says otherwise."""
    unknown = [claim for claim in action.claims if claim.outcome is Outcome.UNKNOWN]
    lagged = all(claim.ended_at and claim.ended_at + claim.settle_lag <= question.began for claim in unknown)
    return question.final and lagged and question.claims == len(action.claims) and not action.calling


def query_ended(step: Step, action: Action, report: ReportQuery) -> None:
    question, verdict = report.question, report.verdict
    if not action.claims:
        return
    said_no = verdict.outcome is Outcome.NOT_EXECUTED
    final = _is_final(action, question)
    heard = {"attempt": action.claims[-1].attempt, "reason": verdict.reason, "code": verdict.code}
    early = said_no and not final and action.outcome is not Outcome.NOT_EXECUTED
    step.emit(action, ev.ActionReconciled, question=question, answer=verdict.outcome, early=early, **heard)
    if verdict.outcome is Outcome.EXECUTED and action.outcome is not Outcome.EXECUTED:
        calls.settle(step, action, verdict, denied=action.outcome is Outcome.NOT_EXECUTED, source="query", **heard)
    elif said_no and final and action.outcome is Outcome.UNKNOWN:
        step.emit(action, ev.ActionReleased, source="query", **heard)
    elif said_no and final and action.outcome is Outcome.EXECUTED:
        calls.conflict(step, action, f"it had been settled as executed, and then {verdict.reason}")


def release(step: Step, action: Action, actor: Actor, command: ReleaseAction) -> None:
    access.must_be_admin(actor)
    if action.outcome is not Outcome.UNKNOWN or action.disposition:
        raise Refusal("not_stuck", f"this action is {action.disposition or action.outcome or 'not claimed'}")
    if action.calling:
        raise Refusal("in_flight", "its call may still be open")
    supported, needs = {
        ReleaseReason.TARGET_UNANSWERABLE: (
            action.last_answer is Outcome.UNKNOWN,
            "the latest query to have had no usable answer",
        ),
        ReleaseReason.NO_STATUS_QUERY: (not action.claims[-1].status_query, "a tool without a status query"),
        ReleaseReason.CHECKED_ELSEWHERE: (command.evidence is not None, "a reference in evidence"),
    }[command.reason]
    if not supported:
        raise Refusal("reason_unsupported", f"{command.reason} needs {needs}")
    step.emit(action, ev.ActionClosedUnknown, by=actor.name, **dict(command))
