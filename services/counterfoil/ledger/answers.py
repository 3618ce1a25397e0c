"""A request on its way through a partition, and what comes back."""

import asyncio
from dataclasses import dataclass, field

from counterfoil_events.commands import Question, Request
from counterfoil_events.refusals import Refusal
from counterfoil_events.views import ActionView


@dataclass(slots=True)
class Answer:
    action: ActionView | None = None
    refusal: tuple[str, str] | None = None
    waiting: bool = False
    """The wait ran out before the action came to rest."""
    position: int = 0
    """A projector that has reached this offset has seen all that the answer rests on."""
    in_flight: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    question: Question | None = None
    found: tuple[str, ...] = ()
    """One page: events from the shelf, or the ids of actions in doubt."""
    next: str | None = None
    latest: str | None = None
    """The action that changed last in this partition."""

    @property
    def view(self) -> ActionView:
        assert self.action
        return self.action

    def or_raise(self) -> "Answer":
        if self.refusal:
            raise Refusal(*self.refusal)
        return self


class NoAnswer(Exception):
    """The partition has no owner, or lost it. The request may or may not have been recorded."""


@dataclass(slots=True, eq=False)
class Job:
    request: Request
    answer: asyncio.Future[Answer] = field(default_factory=asyncio.Future)
    replayed: bool = False
    timer: asyncio.TimerHandle | None = None
