"""One partition's state: open actions in memory, closed ones in the cache.

It runs ahead of the log, because a decision changes it before its append. Only what has been committed reaches the
cache, so after a failed append the book is thrown away and a new one is read.
"""

from collections import deque
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any

from eventsourcing.application import Repository
from eventsourcing.persistence import EventStore

from counterfoil.ledger.cache import Cache, Draft
from counterfoil.log.seals import Batch
from counterfoil_events import ledger_events as ev
from counterfoil_events.action import Action
from counterfoil_events.action_events import ActionEvent
from counterfoil_events.aggregates import Aggregate, CloudEventMapper
from counterfoil_events.event import Event, decode, encode
from counterfoil_events.rules import reviewing
from counterfoil_events.rules.marks import marks, tags

ACTIONS_PER_CHECKPOINT = 2000
BYTES_PER_CHECKPOINT = 8 * 2**20


class Book:
    def __init__(self, cache: Cache, ledger: str, partition: int) -> None:
        self._cache, self._name, self._ledger = cache, f"partition-{partition}", ledger
        self._repository = Repository(EventStore(CloudEventMapper(), cache))
        self.standing = cache.standing
        self.end: int = cache.end
        self.offset: int = cache.end
        """Where the next event will land, and where the last committed batch ends."""
        self.command: str | None = None
        """Goes on the next event."""
        self.touched: dict[str, Action] = {}
        self.draft = Draft()
        self.open: dict[str, Action] = {}
        self._seal, self._latest = cache.seal, ""
        self._uncommitted: deque[Draft] = deque()
        self._committed = Draft()
        self._loaded: dict[str, Aggregate[Action]] = {}
        self._marks: dict[str, str] = {}
        self._tagged: dict[str, dict[str, Action]] = {}
        self._tags: dict[str, tuple[str, ...]] = {}
        for action in sorted(map(self.action, cache.open_ids()), key=lambda action: action.order):
            self._index(action)

    def _aggregate(self, action_id: str) -> Aggregate[Action]:
        aggregate = self._loaded.get(action_id)
        if aggregate is None:
            fold = partial(_fold, action_id)
            aggregate = self._loaded[action_id] = self._repository.get(action_id, projector_func=fold)
        return aggregate

    def action(self, action_id: str) -> Action:
        return self._aggregate(action_id).state

    def marked(self, mark: str) -> str | None:
        return self._marks.get(mark) or self._cache.marked(mark)

    def shelved(self, prefix: str, after: str, limit: int) -> list[tuple[str, str]]:
        """In order, the rest of each mark that has this prefix, with its value."""
        first, last = prefix + after, prefix + "~"
        unsaved = {mark: value for mark, value in self._marks.items() if first < mark < last}
        found = sorted((self._cache.marks_between(first, last, limit) | unsaved).items())
        return [(mark.removeprefix(prefix), value) for mark, value in found[:limit]]

    def tagged(self, tag: str) -> Collection[Action]:
        return self._tagged[tag].values() if tag in self._tagged else ()

    def record(self, action: Action, event: type[ActionEvent], fields: dict[str, Any]) -> None:
        aggregate = self._aggregate(action.id)
        fields["subject"], fields["sequence"], fields["command"] = action.id, action.sequence + 1, self.command
        self.command = None
        recorded = event.__pydantic_validator__.validate_python(fields)
        recorded.mutate(aggregate)
        self._enter(recorded, encode(recorded, self._ledger), action)

    def note(self, event: type[ev.PartitionEvent], now: datetime, **fields: Any) -> None:
        noted = event(originator_id=self._name, originator_version=self.offset, timestamp=now, **fields)
        self._enter(noted, encode(noted, self._ledger), None)

    def replay(self, batch: Batch) -> None:
        for value in batch.values:
            self.recall(decode(value), value)
        self.close_batch(batch)

    def recall(self, event: Event, value: bytes) -> None:
        """Enters an event that is already on the log."""
        action = None
        if isinstance(event, ActionEvent):
            aggregate = self._aggregate(event.originator_id)
            event.mutate(aggregate)
            action = aggregate.state
        self._enter(event, value, action)

    def close_batch(self, batch: Batch) -> None:
        self.reindex()
        self.offset = batch.end
        if self.cut().values:
            self.commit(batch)

    def _enter(self, event: Event, value: bytes, action: Action | None) -> None:
        draft = self.draft
        draft.values.append(value)
        draft.size += len(value)
        self.offset += 1
        if action is not None:
            answer = self._latest = action.id
            draft.by_action.setdefault(action.id, (action.sequence, []))[1].append(value)
            self.touched[action.id] = action
            for mark in marks(event, action):
                draft.marks[mark] = self._marks[mark] = action.id
            if type(event) in reviewing.LASTING_DOUBTS:
                draft.marks[reviewing.DOUBTS + action.id] = self._marks[reviewing.DOUBTS + action.id] = action.id
        else:
            answer = self._follow(event)
            if place := reviewing.place_of(event):
                draft.marks[place] = self._marks[place] = value.decode()
        if event.command:
            draft.marks[event.command] = self._marks[event.command] = answer

    def _follow(self, event: Event) -> str:
        """Returns what to remember of the command that caused the event."""
        match event:
            case ev.CommandRefused():
                return f"refused {event.code} {event.detail}"
            case ev.CommandRepeated():
                return f"repeated {event.action}"
            case ev.ReviewRecorded():
                return reviewing.REVIEWS + event.review
            case ev.RevisionApplied():
                self.standing = self.standing._replace(revision=event.revision)
            case ev.PartitionTaken():
                self.standing = self.standing._replace(owner=event.owner)
            case ev.PartitionLeft():
                self.standing = self.standing._replace(owner=None)
            case ev.LogShortened() | ev.LogResumed():
                self.standing = self.standing._replace(halted=isinstance(event, ev.LogShortened))
        return event.originator_id

    def reindex(self) -> dict[str, Action]:
        """Ends a decision, and returns the actions that it changed."""
        touched, self.touched = self.touched, {}
        for action in touched.values():
            self.draft.open[action.id] = self._index(action)
        return touched

    def _index(self, action: Action) -> bool:
        is_open = action.is_open
        was, now = self._tags.pop(action.id, ()), tags(action) if is_open else ()
        if was != now:
            for tag in was:
                del self._tagged[tag][action.id]
                if not self._tagged[tag]:
                    del self._tagged[tag]
            for tag in now:
                self._tagged.setdefault(tag, {})[action.id] = action
        if is_open:
            self.open[action.id], self._tags[action.id] = action, now
        else:
            self.open.pop(action.id, None)
        return is_open

    def cut(self) -> Draft:
        draft, self.draft = self.draft, Draft()
        draft.standing = self.standing
        if draft.by_action:
            draft.marks[reviewing.LATEST] = self._marks[reviewing.LATEST] = self._latest
        if draft.values:
            self._uncommitted.append(draft)
        return draft

    def commit(self, batch: Batch) -> None:
        """The oldest draft that was cut is now on the log."""
        committed, draft = self._committed, self._uncommitted.popleft()
        for action, (first, values) in draft.by_action.items():
            committed.by_action.setdefault(action, (first, []))[1].extend(values)
        committed.size += draft.size
        committed.marks |= draft.marks
        committed.open |= draft.open
        committed.standing = draft.standing
        self.end, self._seal = batch.end, batch.seal.decode()
        if len(committed.by_action) >= ACTIONS_PER_CHECKPOINT or committed.size > BYTES_PER_CHECKPOINT:
            self.checkpoint()

    def witness(self) -> None:
        """So that a log that loses the latest batch is noticed, even after a kill before the next checkpoint."""
        self._cache.reach(self.end, self._seal)

    def checkpoint(self) -> None:
        """Saves what has been committed, and forgets the closed actions."""
        if self.end != self._cache.end:
            self._cache.store(self._committed, self.end, self._seal)
            self._committed = Draft()  # only now, or a store that failed would leave a hole under a later position
        unsaved = [*self._uncommitted, self.draft]
        self._marks = {mark: value for draft in unsaved for mark, value in draft.marks.items()}
        kept = chain(self.open, *(draft.by_action for draft in unsaved))
        self._loaded = {action: self._loaded[action] for action in kept}


def _fold(action_id: str, _: object, events: Iterable[Any]) -> Aggregate[Action]:
    return Aggregate.of(Action(action_id), events)
