"""Why a call gave no result. Each error has `advice`: one sentence to hand to the model."""

from typing import Any

from counterfoil_events.refusals import Refusal
from counterfoil_events.values import Outcome, Status
from counterfoil_events.views import ActionView, Problem


class LedgerError(Exception):
    def __init__(self, code: str, detail: str, advice: str, action: ActionView | None = None) -> None:
        super().__init__(f"{code}: {detail.rstrip('.')}. {advice}")
        self.code, self.detail, self.advice, self.action = code, detail, advice, action

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.detail, self.advice, self.action)


class Refused(LedgerError):
    """The ledger said no."""


class Unavailable(LedgerError):
    """No answer came. The command may have been recorded, and sending it again under the same key is safe."""


class Pending(LedgerError):
    """It waits: for a person, or for an earlier step of its run."""


class Unknown(LedgerError):
    """It may have happened."""


class NotExecuted(LedgerError):
    """It was rejected, withdrawn, released or undone, or it expired."""


class Stopped(Exception):
    """Raised inside a tool, to acknowledge that it stops as it was asked to."""


def of_problem(problem: Problem) -> LedgerError:
    kind = Unavailable if problem.status >= 500 or problem.status == 429 else Refused
    return kind(problem.code, problem.detail, problem.advice, problem.action)


def of_code(kind: type[LedgerError], code: str, detail: str) -> LedgerError:
    return kind(code, detail, Refusal(code, detail).advice)


def of_action(action: ActionView) -> LedgerError:
    """For an action that has no result to give."""
    detail = f'{action.id} (key "{action.key}")' + (f": {action.detail}" if action.detail else "")
    if action.status in (Status.PENDING, Status.APPROVED):
        return Pending(action.status, detail, action.advice, action)
    if action.outcome is Outcome.UNKNOWN or action.conflict:
        return Unknown("conflict" if action.conflict else "unknown", detail, action.advice, action)
    if action.status is Status.REFUSED and action.code:
        return Refused(action.code, detail, action.advice, action)
    return NotExecuted(action.revoke_window or action.status, detail, action.advice, action)
