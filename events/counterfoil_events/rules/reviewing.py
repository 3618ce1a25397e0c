"""What a partition files for auditors, and where. It is kept among the marks, so on disk and not in memory."""

from collections.abc import Iterable

from counterfoil_events import ledger_events as ev
from counterfoil_events.action import Action
from counterfoil_events.action_events import ActionConflicted, CancelUnknown
from counterfoil_events.authority import Actor
from counterfoil_events.commands import Revoke
from counterfoil_events.event import Event
from counterfoil_events.policy import ADMIN, AUDITOR
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import CancelState, Outcome

# No actor's name begins with "!", so no command's id can stand in one of these places.
DOUBTS, LATEST, LOSSES, REVIEWS = "!doubt ", "!latest", "!loss ", "!review "
LASTING_DOUBTS = frozenset({ActionConflicted, CancelUnknown})  # any other gap keeps its action open


def calls_at(revision: int) -> str:
    return f"!calls {revision} "


def place_of(event: Event) -> str | None:
    match event:
        case ev.ReviewRecorded():
            return REVIEWS + event.review
        case ev.CallsListed():
            return f"{calls_at(event.revision)}{event.originator_version:020}"
        case ev.LogShortened() | ev.LogResumed():
            return f"{LOSSES}{event.originator_version:020}"
    return None


def must_oversee(actor: Actor) -> None:
    if actor.grants.keys().isdisjoint((ADMIN, AUDITOR)):
        raise Refusal("forbidden", f"only an admin or an auditor may do this, and {actor.name} is neither")


def in_doubt(action: Action) -> bool:
    unconfirmed = any(claim.cancel not in (None, CancelState.CONFIRMED) for claim in action.claims)
    return action.calling or action.outcome is Outcome.UNKNOWN or action.conflict or unconfirmed


def open_calls(actions: Iterable[Action], revocation: Revoke) -> tuple[list[Action], list[Action]]:
    """Of the actions that it concerns: those in flight, and those that have ended unknown."""

    def concerns(action: Action) -> bool:
        if revocation.delegate:
            return (action.principal, action.proposer) == (revocation.actor, revocation.delegate)
        return revocation.actor in (action.principal, action.proposer)

    theirs = list(filter(concerns, actions))
    unknown = [action for action in theirs if not action.calling and action.outcome is Outcome.UNKNOWN]
    return [action for action in theirs if action.calling], unknown
