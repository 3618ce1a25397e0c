"""What the shop received for one action, and the trouble that it was told to make."""

from dataclasses import dataclass, field
from threading import Event
from typing import Any, Literal, NamedTuple

PATIENCE_SECONDS = 60  # for what takes milliseconds, so that only a real fault runs out of it


class Received(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    body: Any


class Reply(NamedTuple):
    code: int
    body: Any = None
    """Bytes go out as they are, and anything else as JSON."""
    location: str | None = None


class Effect(NamedTuple):
    action: str
    kind: Literal["update", "credit", "withdrawal", "message"]
    reference: str
    body: Any


@dataclass
class Operation:
    id: str
    hold: Literal["before", "after"] | None = None
    """The call waits before or after its effect, until `proceed`."""
    cut: Literal["before", "after"] | None = None
    """The connection closes before or after the effect, which lands either way."""
    fail: Reply | None = None
    """Answered in place of the effect."""
    reply: Reply | None = None
    """Answered after the effect, in place of the usual reply."""
    answer: Reply | Literal["silence"] | None = None
    """Answered to a status query, in place of the truth."""
    hangs: bool = False
    """A stop is acknowledged, but the call that is held does not return."""

    calls: list[Received] = field(default_factory=list)
    queries: list[Received] = field(default_factory=list)
    cancels: list[Received] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    stopped_attempts: set[str | None] = field(default_factory=set)
    _held: Event = field(default_factory=Event, repr=False)
    _may_proceed: Event = field(default_factory=Event, repr=False)

    def __str__(self) -> str:
        counts = [count(len(self.calls), "call"), count(len(self.effects), "effect")]
        return ", ".join(counts + [count(len(self.queries), "query", "queries")] * bool(self.queries))

    def pause(self, place: Literal["before", "after"]) -> None:
        if self.hold == place:
            self._held.set()
            self._may_proceed.wait()

    def wait_until_held(self) -> None:
        if not self._held.wait(PATIENCE_SECONDS):
            raise TimeoutError(f"the shop received no call for {self.id}")

    def proceed(self) -> None:
        self._may_proceed.set()


def count(number: int, one: str, many: str = "") -> str:
    return f"{number or 'no'} {one if number < 2 else many or one + 's'}"
