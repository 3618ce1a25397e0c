"""The eventsourcing aggregates. Every transition passes their check of id and version, and then the table."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Generic, Self, TypeVar

from eventsourcing.domain import BaseAggregate
from eventsourcing.persistence import Mapper, StoredEvent

from counterfoil_events.action import Action
from counterfoil_events.authority import Authority
from counterfoil_events.event import Event, decode

S = TypeVar("S", Action, Authority)
NEVER = datetime.min.replace(tzinfo=UTC)


class Aggregate(BaseAggregate[str], Generic[S]):
    """Either kind of state starts blank at version 0, because more than one event can be an action's first."""

    def __init__(self, state: S) -> None:
        self.state: S = state

    @classmethod
    def of(cls, state: S, events: Iterable[Any] = ()) -> Self:
        aggregate = cls.__new__(cls)
        aggregate.__base_init__(state.id, 0, NEVER)
        aggregate.state = state
        for event in events:
            event.mutate(aggregate)
        return aggregate


class CloudEventMapper(Mapper[str]):
    """The stored state is the log's own record, so no import path reaches the wire."""

    def __init__(self) -> None:
        """It needs no transcoder."""

    def to_domain_event(self, stored_event: StoredEvent) -> Event:
        return decode(stored_event.state)
