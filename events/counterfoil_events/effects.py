"""What a decision wants done in the world. It happens only once the decision is durable, and ends in a report."""

from dataclasses import dataclass
from datetime import datetime

from counterfoil_events.commands import Question
from counterfoil_events.tool import Tool
from counterfoil_events.values import Json


@dataclass(slots=True)
class Effect:
    action: str
    tool: Tool
    names: Json


@dataclass(slots=True)
class Send(Effect):
    attempt: int
    ticket: str
    deadline: datetime
    traceparent: str | None = None


@dataclass(slots=True)
class ReadPreconditions(Effect):
    sequence: int
    records: list[Json]
    """The names for each precondition."""
    keep_prior: bool


@dataclass(slots=True)
class Stop(Effect):
    attempt: int


@dataclass(slots=True)
class Ask(Effect):
    question: Question
