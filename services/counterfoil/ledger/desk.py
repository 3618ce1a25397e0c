"""Where an owner decides. It is the rules' view of the partition, and it keeps their timers and waiting callers.

Nothing here awaits. What a decision produces is only staged: the writer releases it once it is durable.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import cast

from counterfoil.clock import Clock
from counterfoil.ledger.answers import Answer, Job
from counterfoil.ledger.book import Book
from counterfoil.ledger.turns import Turns
from counterfoil_events.action import Action
from counterfoil_events.advice import view
from counterfoil_events.authority import Authority
from counterfoil_events.commands import ClaimAction, Request
from counterfoil_events.effects import Ask, Effect, Send
from counterfoil_events.rules import deciding, holding
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import Phase

MIN_TIMER_SECONDS = 0.005  # a timer may fire a little early, and must not spin until it is due


@dataclass(slots=True)
class Watch:
    """What the owner knows of an open action beyond its events."""

    calls: list[tuple[datetime, datetime | None]]
    since: float
    timer: asyncio.TimerHandle | None = None
    waiting: list[Job] = field(default_factory=list)


class Desk:
    def __init__(
        self, book: Book, authority: Authority, clock: Clock, ticket: Callable[[], str], stir: Callable[[], None]
    ) -> None:
        self.book, self.authority, self.clock, self.ticket, self._stir = book, authority, clock, ticket, stir
        self.action, self.record, self.marked, self.tagged = book.action, book.record, book.marked, book.tagged
        self.claiming = True
        self.request: Request | None = None
        """The one that is being decided."""
        self.turns = Turns(self.wake)
        self.errands: Counter[tuple[str, type[Effect]]] = Counter()
        self.due: deque[str] = deque()
        """Actions to advance."""
        self.effects: list[tuple[Effect, float]] = []
        self.answers: list[tuple[Job, Answer]] = []
        self._loop = asyncio.get_running_loop()
        self._watches = {action.id: Watch(_calls(action), clock.monotonic()) for action in book.open.values()}

    @property
    def halted(self) -> bool:
        return self.book.standing.halted

    @property
    def offset(self) -> int:
        return self.book.offset

    def watched(self, action: Action) -> timedelta:
        watch = self._watches.get(action.id)
        return timedelta(seconds=self.clock.monotonic() - watch.since if watch and watch.calls == _calls(action) else 0)

    def busy(self, action: Action, effect: type[Effect]) -> bool:
        return (action.id, effect) in self.errands

    def take_turn(self, action: Action, locks: list[str]) -> bool:
        return self.claiming and self.turns.take(action.id, action.proposal.tool, locks)

    def wait_for(self, action: Action, blocker: Action) -> None:
        if not action.calling:
            self.turns.give_back(action.id)
        self.turns.queue(action.id, blocker.id)

    def offer(self, action: Action) -> ClaimAction | None:
        watch = self._watches.get(action.id)
        for request in [
            self.request,
            *(job.request for job in (watch.waiting if watch else ()) if not job.answer.done()),
        ]:
            if request and request.subject == action.id and holding.stands(self.step(), action, request):
                return cast(ClaimAction, request.command)
        if not action.calling:
            self.turns.give_back(action.id)
        return None

    def wake(self, action_id: str) -> None:
        self.due.append(action_id)
        self._stir()

    def step(self) -> Step:
        return Step(self, self.clock.now())

    def errand_ended(self, effect: Effect) -> None:
        errand = (effect.action, type(effect))
        self.errands[errand] -= 1
        if not self.errands[errand]:
            del self.errands[errand]

    def finish(self, step: Step, subject: Action | None, began: float) -> None:
        """After each decision. `began` was read from the monotonic clock before the step's own time."""
        for effect in step.effects:
            self.effects.append((effect, began))
            if type(effect) is not Send:
                self.errands[effect.action, type(effect)] += 1
        changed = self.book.reindex()
        for action in changed.values():
            for waiting in self.turns.call_all(action.id):
                self.wake(waiting)
            self._attend(step, action)
        if subject is not None and subject.id not in changed:
            self._attend(step, subject)

    def _is_watched(self, action: Action) -> bool:
        return action.id in self.book.open or (action.id, Ask) in self.errands

    def _attend(self, step: Step, action: Action) -> None:
        if action.phase is not Phase.APPROVED and not action.calling:
            self.turns.give_back(action.id)
        watch, is_watched, calls = self._watches.get(action.id), self._is_watched(action), _calls(action)
        if watch is None:
            if not is_watched:
                return
            watch = self._watches[action.id] = Watch(calls, self.clock.monotonic())
        elif watch.calls != calls:
            watch.calls, watch.since = calls, self.clock.monotonic()
        if watch.timer:
            watch.timer.cancel()
        if watch.waiting:
            watch.waiting = [job for job in watch.waiting if not self._answered(step, action, job)]
        if not is_watched:
            del self._watches[action.id]
        elif (wait := deciding.until_next_advance(step, action)) is not None:
            watch.timer = self._loop.call_later(max(wait.total_seconds(), MIN_TIMER_SECONDS), self.wake, action.id)

    def answer(self, step: Step, action: Action, job: Job) -> None:
        """Now if the action is at rest, else when it is or the caller's wait runs out."""
        if self._answered(step, action, job):
            return
        if job.request.wait_seconds > 0:
            self._watches[action.id].waiting.append(job)
            job.timer = self._loop.call_later(job.request.wait_seconds, self._time_out, action.id, job)
        else:
            self.answers.append((job, Answer(view(action, replayed=job.replayed), waiting=True)))

    def _answered(self, step: Step, action: Action, job: Job) -> bool:
        if self._is_watched(action) and not deciding.wait_is_over(step, action, job.request):
            return False
        if job.timer:
            job.timer.cancel()
        self.answers.append((job, Answer(view(action, replayed=job.replayed))))
        return True

    def _time_out(self, action_id: str, job: Job) -> None:
        self._watches[action_id].waiting.remove(job)
        self.answers.append((job, Answer(view(self.action(action_id), replayed=job.replayed), waiting=True)))
        self._stir()

    def clear(self) -> list[Job]:
        """Ends the timers, and returns every caller who has no answer yet."""
        jobs = [job for job, _ in self.answers]
        for watch in self._watches.values():
            jobs += watch.waiting
            for timer in filter(None, [watch.timer, *(job.timer for job in watch.waiting)]):
                timer.cancel()
        return jobs


def _calls(action: Action) -> list[tuple[datetime, datetime | None]]:
    return [(claim.deadline, claim.ended_at) for claim in action.claims]
