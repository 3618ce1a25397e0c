"""A partition as the rules saw it, in step with the log: whatever a rule records must be the log's next event."""

from datetime import timedelta
from typing import Any

from eventsourcing.domain import OriginatorVersionError

from counterfoil.ledger.book import Book
from counterfoil.log.seals import Batch
from counterfoil_events import action_events as ev
from counterfoil_events.action import Action
from counterfoil_events.authority import Authority
from counterfoil_events.commands import ClaimAction
from counterfoil_events.effects import Effect
from counterfoil_events.event import Event
from counterfoil_events.identity import HELD
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules.judging import decide_again
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import STATUS, IllegalTransition

WORDING = ("detail", "reason", "timestamp")  # a later version may say the same in other words


class Diverged(Exception):
    pass


class Owed(Diverged):
    """The events so far are lawful only with another, which the log lacks."""


class Bench:
    """It is the rules' `Facts`. What the log cannot show, such as a free connection, is taken from the next event."""

    def __init__(self, book: Book, authority: Authority, broken: set[str]) -> None:
        self.book, self.authority, self._broken = book, authority, broken
        self.action, self.marked, self.tagged = book.action, book.marked, book.tagged
        self.events: list[Event] = []
        self._values: list[bytes] = []
        self.at = 0

    def open(self, batch: Batch, events: list[Event]) -> None:
        self.book.offset, self._values, self.events, self.at = batch.offset, batch.values, events, 0

    def enter(self) -> None:
        self.book.recall(self.events[self.at], self._values[self.at])
        self.at += 1

    def judge(self) -> str | None:
        """Passes the next event, and those that its rule makes with it. Returns why it is unlawful, if it is."""
        first, event = self.at, self.events[self.at]
        assert isinstance(event, ev.ActionEvent)
        reason = owed = None
        try:
            decide_again(Step(self, event.timestamp), event, self.events[first + 1 : first + 2])
        except Owed as missing:
            reason = owed = str(missing)
        except Diverged as diverged:
            reason = str(diverged)
        except Refusal as refusal:
            reason = f"the rules refuse it: {refusal}"
        except (OriginatorVersionError, IllegalTransition, ValueError) as error:
            reason = f"it does not follow the events before it: {error}"
        if self.at == first:
            phase = self.action(event.originator_id).phase
            reason = reason or f"no rule makes it for an action that is {STATUS.get(phase, phase)}"
            self._enter_anyway()
        else:
            reason = owed
        self.book.reindex()
        return reason

    def _enter_anyway(self) -> None:
        """So that one unlawful event does not make every later one of its action look unlawful too."""
        try:
            self.enter()
        except (OriginatorVersionError, IllegalTransition, StopIteration, IndexError):
            self._broken.add(self.events[self.at].originator_id)
            self.book.offset += 1
            self.at += 1

    def record(self, action: Action, event: type[ev.ActionEvent], fields: dict[str, Any]) -> None:
        logged = self._next()
        if type(logged) is not event or logged.originator_id != action.id:
            because = f" ({fields['code']}: {fields.get('detail')})" if isinstance(fields.get("code"), str) else ""
            if event is ev.ActionConflicted:
                raise Owed("it contradicts an earlier verdict, and no conflict is recorded")
            raise Diverged(f"the rules give {event.type}{because}")
        actual = vars(logged)
        for name, value in () if fields.items() <= actual.items() else fields.items():
            if actual[name] != value and name not in WORDING:
                raise Diverged(f"its {name} is {actual[name]}, and the rules give {value}")
        self.enter()

    def _next(self) -> Any:
        return self.events[self.at] if self.at < len(self.events) else None

    @property
    def halted(self) -> bool:
        return self.book.standing.halted

    @property
    def offset(self) -> int:
        return self.book.offset

    def watched(self, action: Action) -> timedelta:
        return timedelta(days=10_000)

    def busy(self, action: Action, effect: type[Effect]) -> bool:
        return True

    def take_turn(self, action: Action, locks: list[str]) -> bool:
        return type(self._next()) is ev.ActionClaimed and self._next().originator_id == action.id

    def wait_for(self, action: Action, blocker: Action) -> None:
        pass

    def offer(self, action: Action) -> ClaimAction | None:
        claimed = self._next()
        if type(claimed) is ev.ActionClaimed and claimed.ticket.startswith(HELD):
            return ClaimAction(holder=claimed.ticket, attempt=claimed.attempt, status_query=claimed.status_query)
        return ClaimAction(holder=HELD * 4, attempt=action.attempt)

    def ticket(self) -> str:
        return str(self._next().ticket)
