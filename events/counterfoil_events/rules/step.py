"""One decision in the making: what a rule may know, and where its events and effects go."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, Protocol

from counterfoil_events.action import Action
from counterfoil_events.action_events import ActionEvent
from counterfoil_events.authority import Authority
from counterfoil_events.commands import ClaimAction
from counterfoil_events.effects import Effect
from counterfoil_events.tool import Tool


class Facts(Protocol):
    """A partition, as its rules see it."""

    authority: Authority

    @property
    def halted(self) -> bool:
        """The log came back shorter, and no admin has resumed it."""

    @property
    def offset(self) -> int:
        """Where the next event will land."""

    def action(self, action_id: str) -> Action:
        """Blank if it has no events."""

    def record(self, action: Action, event: type[ActionEvent], fields: dict[str, Any]) -> None: ...

    def marked(self, mark: str) -> str | None:
        """What the latest event to leave this mark put there."""

    def tagged(self, tag: str) -> Collection[Action]:
        """The open actions with this tag."""

    def watched(self, action: Action) -> timedelta:
        """How long this owner has seen its calls stand as they do, by a clock that cannot jump."""

    def busy(self, action: Action, effect: type[Effect]) -> bool: ...

    def take_turn(self, action: Action, locks: list[str]) -> bool:
        """Takes a connection slot and these locks. If it cannot, the action is advanced when it can."""

    def wait_for(self, action: Action, blocker: Action) -> None:
        """The action is advanced when the blocker changes."""

    def offer(self, action: Action) -> ClaimAction | None:
        """From a caller who is waiting, now, to run it. With none, the action holds no turn."""

    def ticket(self) -> str:
        """A name for a claim that no other claim has, void ones included."""


class Step:
    __slots__ = ("authority", "effects", "facts", "now")

    def __init__(self, facts: Facts, now: datetime) -> None:
        self.facts, self.authority, self.now = facts, facts.authority, now
        self.effects: list[Effect] = []

    def emit(self, action: Action, event: type[ActionEvent], **fields: Any) -> None:
        """The action changes at once, so the next rule sees the result."""
        fields.setdefault("attempt", action.attempt)
        fields["timestamp"] = self.now
        self.facts.record(action, event, fields)

    def busy(self, action: Action, effect: type[Effect]) -> bool:
        started = any(type(mine) is effect and mine.action == action.id for mine in self.effects)
        return started or self.facts.busy(action, effect)

    def frozen_tool(self, action: Action) -> Tool | None:
        """The tool as it was declared when the latest claim was made."""
        return self.authority.tool_at(action.proposal.tool, action.claims[-1].policy_revision)
