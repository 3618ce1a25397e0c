"""What every event has, and its form on the log: one CloudEvents JSON record."""

from datetime import datetime
from typing import Any, ClassVar

from eventsourcing.domain import CanMutateAggregate
from pydantic import Field
from pydantic_core import to_json

from counterfoil_events.values import Model

FORMAT = 1
EVENT_TYPES: dict[bytes, type["Event"]] = {}
HEAD = b'{"specversion":"1.0","type":"'
DATA = b',"datacontenttype":"application/json","data":'


class Event(Model, CanMutateAggregate[str]):
    type: ClassVar[str]

    originator_id: str = Field(alias="subject")
    """The action's id, `authority`, or the partition."""
    originator_version: int = Field(alias="sequence")
    """Counts the subject's events from 1; for a partition it is the event's offset."""
    timestamp: datetime = Field(alias="time")
    command: str | None = None
    """The sender and id of the command that caused it, on the first event of a decision."""

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if "type" in vars(cls):
            EVENT_TYPES[cls.type.encode()] = cls

    def apply(self, aggregate: Any) -> None:
        aggregate.state.evolve(self)


class UnknownEvent(Exception):
    """The log holds an event of a newer format. Skipping it could hide a claim, so reading stops."""


def encode(event: Event, ledger: str) -> bytes:
    subject, time = event.originator_id, to_json(event.timestamp).decode()
    envelope = (
        f'{event.type}","source":"urn:counterfoil:{ledger}","id":"{subject}:{event.originator_version}",'
        f'"subject":"{subject}","time":{time}'
    )
    data = type(event).__pydantic_serializer__.to_json(event, exclude_none=True)
    return b"".join((HEAD, envelope.encode(), DATA, data, b"}"))


def class_of(value: bytes) -> type[Event]:
    """Only for signed records: those are in `encode`'s own layout, so the type is read without parsing."""
    name = value[len(HEAD) : value.index(b'"', len(HEAD))]
    try:
        return EVENT_TYPES[name]
    except KeyError:
        raise UnknownEvent(f"the log holds {name.decode()}, which this version does not know; upgrade it") from None


def decode(value: bytes, kind: type[Event] | None = None) -> Event:
    data = value[value.index(DATA) + len(DATA) : -1]
    event: Event = (kind or class_of(value)).__pydantic_validator__.validate_json(data)
    return event
