"""The words that commands, events and answers share."""

import re
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Any
from unicodedata import normalize

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    StrictInt,
    StrictStr,
    StringConstraints,
)
from pydantic.json_schema import WithJsonSchema

Json = dict[str, Any]
Version = StrictInt | StrictStr
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.@+-]*$", max_length=128)]
Label = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f]+$", max_length=512)]

Key = Annotated[Label, BeforeValidator(lambda text: normalize("NFC", text) if isinstance(text, str) else text)]
"""An accent is the same, whether it was typed as one character or as two. This can lengthen it, so it comes first."""


class Model(BaseModel):
    """Immutable, and a misspelt field is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )


class Word(StrEnum):
    """People type these, so letter case does not matter."""

    @classmethod
    def _missing_(cls, value: object) -> "Word | None":
        return next((word for word in cls if word == str(value).strip().lower()), None)


class ActorKind(Word):
    AGENT = "agent"
    PERSON = "person"
    SERVICE = "service"


class ActionClass(Word):
    """In order of the care that each needs."""

    READ = "read"
    IDEMPOTENT = "idempotent"
    REVERSIBLE = "reversible"
    COMPENSABLE = "compensable"
    IRREVERSIBLE = "irreversible"

    def is_below(self, other: "ActionClass") -> bool:
        order = list(ActionClass)
        return order.index(self) < order.index(other)


class Status(Word):
    PENDING = "pending"
    APPROVED = "approved"
    CLAIMED = "claimed"
    SETTLED = "settled"
    RELEASED = "released"
    REJECTED = "rejected"
    REFUSED = "refused"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


class Outcome(Word):
    EXECUTED = "executed"
    NOT_EXECUTED = "not_executed"
    UNKNOWN = "unknown"


class Disposition(Word):
    CLOSED_UNKNOWN = "closed_unknown"


class Abortable(Word):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


class CancelState(Word):
    REQUESTED = "requested"
    CONFIRMED = "confirmed"
    UNKNOWN = "unknown"


class Reading(Word):
    ABORTED = "aborted"
    ABANDONED = "abandoned"


class ReleaseReason(Word):
    TARGET_UNANSWERABLE = "target_unanswerable"
    NO_STATUS_QUERY = "no_status_query"
    CHECKED_ELSEWHERE = "checked_elsewhere"


class RevokeWindow(Word):
    UNACKNOWLEDGED = "unacknowledged"
    AWAITING_TARGET = "awaiting_target"
    UNDONE = "undone"
    CORRECTED = "corrected"
    FAILED = "failed"


UNDO_OPEN = (RevokeWindow.UNACKNOWLEDGED, RevokeWindow.AWAITING_TARGET)
UNDO_DONE = (RevokeWindow.UNDONE, RevokeWindow.CORRECTED)


def reading(abortable: Abortable, state: CancelState) -> Reading:
    """A tool that cannot stop may still return: that ends our wait, not its work."""
    if abortable is Abortable.YES and state is CancelState.CONFIRMED:
        return Reading.ABORTED
    return Reading.ABANDONED


def overall(attempts: list[Outcome]) -> Outcome | None:
    """One effect makes the action executed, and a later failure never clears an earlier unknown."""
    if Outcome.EXECUTED in attempts:
        return Outcome.EXECUTED
    if Outcome.UNKNOWN in attempts:
        return Outcome.UNKNOWN
    return Outcome.NOT_EXECUTED if attempts else None


UNIT_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms msec msecs millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
AMOUNT = re.compile(r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*")
LONGEST = timedelta(days=3650)


def parse_duration(value: object) -> timedelta:
    """A bare number is refused, because 500 could mean seconds or milliseconds."""
    if isinstance(value, timedelta):
        return value
    typed = str(value).strip()
    if re.fullmatch(r"(?i:p[^t]*m.*)|[\d.\s]+M", typed):
        raise ValueError(f'"{typed}" could mean minutes or months: write "min", or a number of days')
    text = re.sub(r"^p([^t]*)t?", r"\1", typed.lower())  # ISO 8601
    amounts = AMOUNT.findall(text)
    if not amounts or AMOUNT.sub("", text) or any(unit not in UNIT_SECONDS for _, unit in amounts):
        raise ValueError(f'{typed} is not a duration: write a number and its unit, as in "500ms", "30s" or "1h 30m"')
    seconds = sum(float(number) * UNIT_SECONDS[unit] for number, unit in amounts)
    if seconds > LONGEST.total_seconds():
        raise ValueError(f"{typed} is longer than ten years")
    return timedelta(seconds=seconds)


def show_duration(value: timedelta) -> str:
    for unit in "dhm":
        if value and not value % (whole := timedelta(seconds=UNIT_SECONDS[unit])):
            return f"{value // whole}{unit}"
    return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(show_duration, when_used="json"),
    WithJsonSchema({"type": "string", "examples": ["30s", "1h 30m"]}),
]
