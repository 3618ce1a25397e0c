"""How far a subscriber has come, and which actions need a person there. The two are saved together."""

import fcntl
import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO, Literal, Self

from pydantic import BaseModel, ConfigDict

from counterfoil.errors import SetupError
from counterfoil_events.values import Outcome, Status
from counterfoil_projections.published import ActionOutcome, OutcomeEvent

Reason = Literal["conflict", "pending", "unknown"]


class Concern(BaseModel):
    reason: Reason
    since: datetime
    outcome: ActionOutcome
    told: bool = False


def _reason(outcome: ActionOutcome) -> Reason | None:
    if outcome.conflict:
        return "conflict"
    if outcome.status is Status.PENDING:
        return "pending"
    return "unknown" if outcome.outcome is Outcome.UNKNOWN and not outcome.disposition else None


class Place(BaseModel):
    model_config = ConfigDict(extra="forbid")

    cursor: str | None
    concerns: dict[str, Concern] = {}

    @classmethod
    def load(cls, file: Path) -> Self:
        try:
            return cls.model_validate_json(file.read_bytes())
        except ValueError:
            raise SetupError(f"{file} was not written by `counterfoil subscribe`. Give another --place.") from None

    @staticmethod
    def lock(file: Path) -> IO[str]:
        """Held until it is closed. Two subscribers with one place would each miss what the other read."""
        try:
            lock = file.with_name(f".{file.name}.lock").open("w")
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            cause = "another subscriber is using it" if isinstance(error, BlockingIOError) else error.strerror
            raise SetupError(f"The place cannot be kept in {file}: {cause}. Give another --place.") from None
        return lock

    def save(self, file: Path) -> None:
        draft = file.with_name(f".{file.name}.draft")
        with draft.open("w", encoding="utf-8") as out:
            out.write(self.model_dump_json())
            out.flush()
            os.fsync(out.fileno())
        draft.replace(file)

    def note(self, event: OutcomeEvent) -> None:
        """An unknown or a conflict that goes on is one concern. Each new wait for approval is another."""
        if not isinstance(outcome := event.data, ActionOutcome):
            return
        reason, known = _reason(outcome), self.concerns.get(outcome.action)
        if reason is None:
            self.concerns.pop(outcome.action, None)
        elif known and known.reason == reason and (reason != "pending" or known.outcome.sequence == outcome.sequence):
            known.outcome = outcome
        else:
            self.concerns[outcome.action] = Concern(reason=reason, since=event.time, outcome=outcome)

    def due(self, now: datetime, unknown_after: timedelta) -> Iterator[Concern]:
        for concern in self.concerns.values():
            if not concern.told and (concern.reason != "unknown" or now - concern.since >= unknown_after):
                yield concern
