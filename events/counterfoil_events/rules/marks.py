"""How one action finds the others that bear on it. Tags index the open ones; marks outlive them."""

from counterfoil_events import action_events as ev
from counterfoil_events.action import Action
from counterfoil_events.event import Event
from counterfoil_events.transitions import Phase
from counterfoil_events.values import UNDO_DONE, UNDO_OPEN, ActionClass, Outcome

HARD_TO_TAKE_BACK = (ActionClass.COMPENSABLE, ActionClass.IRREVERSIBLE)


def run_mark(action: Action) -> str:
    return f"run:{action.principal}/{action.proposal.run}"


def holds_up_its_run(action: Action) -> bool:
    """A call in flight does not, unless it repeats one that ended unknown."""
    ended = action.claims[:-1] if action.phase is Phase.IN_FLIGHT else action.claims
    ended_unknown = action.outcome is Outcome.UNKNOWN and any(claim.outcome is Outcome.UNKNOWN for claim in ended)
    return ended_unknown or action.revoke_window in UNDO_OPEN


def tags(action: Action) -> tuple[str, ...]:
    found = action.twin_marks if action.unresolved else ()
    if action.calling or action.phase is Phase.APPROVED:
        found += (f"running:{action.principal}",)
    elif action.phase is Phase.PENDING:
        found += (f"pending:{action.principal}",)
    return (*found, run_mark(action)) if action.proposal.run and holds_up_its_run(action) else found


def marks(event: Event, action: Action) -> tuple[str, ...]:
    """The marks that this event leaves pointing at its action."""
    if type(event) is ev.ActionSettled and action.claims[-1].action_class in HARD_TO_TAKE_BACK:
        return action.twin_marks
    if type(event) is ev.UndoProgressed and event.revoke_window in UNDO_DONE and action.proposal.run:
        return (run_mark(action),)
    return ()
