"""What must hold after any run, judged by the target's record and the callers' answers.

The simulation and the fault run both fill a History and call `judge`. Times are on one clock of the judge's own.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from counterfoil_events import action_events as ev
from counterfoil_events.action import Action
from counterfoil_events.event import decode
from counterfoil_events.ledger_events import RevisionApplied
from counterfoil_events.transitions import STATUS, Phase
from counterfoil_projections.folding import PROJECTORS, fold, open_tables


class Seen(NamedTuple):
    """A call, an effect or an acknowledged stop, at the target."""

    action: str
    attempt: int
    at: float


class Told(NamedTuple):
    """An answer that a caller got, and when they had asked."""

    asked_at: float
    id: str
    sequence: int
    attempt: int
    status: str
    outcome: str | None

    @classmethod
    def of(cls, asked_at, action):
        return cls(asked_at, *(action[name] for name in cls._fields[1:]))


class Revocation(NamedTuple):
    """Of an actor's only role, which it never gets back."""

    actor: str
    revision: int
    acknowledged_at: float
    reported: frozenset[str]


@dataclass
class History:
    calls: list[Seen] = field(default_factory=list)
    effects: list[Seen] = field(default_factory=list)
    stops: list[Seen] = field(default_factory=list)
    answers: list[Told] = field(default_factory=list)
    revocations: list[Revocation] = field(default_factory=list)
    log: dict[int, list[bytes]] = field(default_factory=dict)
    """The records that count, for each partition of actions."""
    unlawful: list = field(default_factory=list)
    """What an auditor's replay of the log named."""
    tables: dict = field(default_factory=dict)
    """Each projector's tables, once it has caught up."""

    @cached_property
    def story(self):
        """Each event with its partition and, for an action's event, the action's status and outcome just after."""
        self.actions, story = {}, []
        for partition, values in self.log.items():
            for event in map(decode, values):
                after = None
                if isinstance(event, ev.ActionEvent):
                    action = self.actions.setdefault(event.originator_id, Action(event.originator_id))
                    require(event.originator_version == action.sequence + 1, f"{action.id} has two histories")
                    action.evolve(event)
                    after = STATUS.get(action.phase), action.outcome
                story.append((partition, event, after))
        return story

    def events(self, kind):
        return [event for _, event, _ in self.story if isinstance(event, kind)]


class Violation(AssertionError):
    pass


def require(holds, otherwise):
    if not holds:
        raise Violation(otherwise)


def _by_action(seen):
    grouped = defaultdict(list)
    for each in seen:
        grouped[each.action].append(each)
    return grouped


def one_send_per_claim_and_none_without(history):
    claims = {(event.originator_id, event.attempt) for event in history.events(ev.ActionClaimed)}
    for call, count in Counter(call[:2] for call in history.calls).items():
        require(call in claims, f"{call} was sent without a claim")
        require(count == 1, f"{call} was sent {count} times")


def a_command_acts_once(history):
    for command, count in Counter(event.command for event in history.events(ev.ActionEvent) if event.command).items():
        require(count == 1, f"{command} acted {count} times")


def no_effect_twice(history):
    for action, count in Counter(effect.action for effect in history.effects).items():
        require(count == 1, f"{action} had {count} effects")


def no_false_verdict(history):
    effects, calls = _by_action(history.effects), _by_action(history.calls)
    for event in history.events(ev.ActionReleased):
        landed = [effect for effect in effects[event.originator_id] if effect.attempt <= event.attempt]
        require(not landed, f"{landed} was released as not executed")
    for event in history.events(ev.ActionSettled):
        require(effects[event.originator_id], f"{event.originator_id} was settled, and had no effect")
    for told in history.answers:
        if told.outcome == "executed":
            require(effects[told.id], f"{told} had no effect")
        elif told.outcome == "not_executed":
            require(all(effect.at >= told.asked_at for effect in effects[told.id]), f"{told} had had an effect")
        elif told.outcome is None:
            require(all(call.at >= told.asked_at for call in calls[told.id]), f"{told} had been sent")


def nothing_acknowledged_is_lost(history):
    stood = {(event.originator_id, event.originator_version): after for _, event, after in history.story}
    for told in history.answers:
        require(stood.get((told.id, told.sequence)) == (told.status, told.outcome), f"{told} is not in the log")


def no_claim_after_an_acknowledged_revocation(history):
    story, applied = history.story, Counter()
    revoked = {revocation.actor: revocation for revocation in reversed(history.revocations)}
    for partition, event, _ in story:
        if isinstance(event, RevisionApplied):
            applied[partition] = event.revision
        elif isinstance(event, ev.ActionClaimed) and not (action := history.actions[event.originator_id]).original:
            revocation = revoked.get(action.principal)
            require(not revocation or applied[partition] < revocation.revision, f"{action.id} was claimed after it")
    for call in history.calls:
        action = history.actions[call.action]
        if not action.original and (revocation := revoked.get(action.principal)):
            require(call.at <= revocation.acknowledged_at or call.action in revocation.reported, f"{call} was hidden")


def aborted_only_when_the_tool_stopped(history):
    stops, effects = {stop[:2] for stop in history.stops}, {effect[:2] for effect in history.effects}
    for action, layer in _documents(history.tables["confirmation"]).items():
        for cancel in (layer, *layer.earlier):
            if cancel.reading == "aborted":
                require((action, cancel.attempt) in stops - effects, f"{action} reads as aborted, and never stopped")


def a_twin_runs_only_if_a_person_saw_it(history):
    """Every tool's twin_window outlasts a run."""
    landed = {effect.action for effect in history.effects}
    unseen = Counter(
        action.twin_marks[0]
        for action in history.actions.values()
        if action.id in landed and action.action_class == "compensable" and action.twin_marks
        if not (action.approver or action.proposal.repeat)
    )
    require(max(unseen.values(), default=0) <= 1, "two twins ran, and nobody was asked")


def one_compensation_per_original(history):
    landed = Counter(effect.action for effect in history.effects)
    undone = Counter()
    for action in history.actions.values():
        if action.original:
            undone[action.original.id] += landed[action.id]
            require(landed[action.original.id], f"{action.id} undoes what never happened")
    for action in history.actions.values():
        require(undone[action.id] <= 1, f"{action.id} was undone {undone[action.id]} times")
        said_undone = action.revoke_window in ("undone", "corrected")
        require(not said_undone or undone[action.id], f"{action.id} reads as {action.revoke_window}, and is not")


def no_step_is_claimed_behind_an_unknown_one(history):
    actions, unknown = {}, defaultdict(dict)
    for _, event, after in history.story:
        if after and history.actions[event.originator_id].proposal.run:
            action = actions.setdefault(event.originator_id, Action(event.originator_id))
            action.evolve(event)
            run = unknown[action.principal, action.proposal.run]
            if isinstance(event, ev.ActionClaimed):
                require(all(order >= action.order for order in run.values()), f"{action.id} ran behind {list(run)}")
            elif action.outcome != "unknown" or action.disposition:
                run.pop(action.id, None)
            elif action.phase is not Phase.IN_FLIGHT:
                run[action.id] = action.order


def each_projector_equals_a_fresh_fold(history):
    values = [value for partition in history.log.values() for value in partition]
    for name in PROJECTORS:
        fresh, documents = open_tables(name, ":memory:"), {}
        for _ in fold(fresh, values, documents, {}):
            pass
        fresh.close()
        require(_documents(history.tables[name]) == documents, f"the {name} tables are not the fold of the log")


def every_transition_is_lawful(history):
    require(not history.unlawful, history.unlawful[:3])


def all_that_can_be_resolved_is(history):
    """Once faults have ended, and each unknown has been asked about."""
    stuck = {
        (a.principal, a.proposal.run) for a in history.actions.values() if a.outcome == "unknown" and a.proposal.run
    }
    for action in history.actions.values():
        require(not action.calling, f"{action.id} still has a call open")
        require(action.outcome != "unknown" or not action.claims[-1].status_query, f"{action.id} is still unknown")
        waits = (action.principal, action.proposal.run) in stuck
        waits |= action.proposal.tool == "own"  # for a caller to run it
        require(action.phase is not Phase.APPROVED or waits, f"{action.id} was never claimed")
        require(all(claim.cancel != "requested" for claim in action.claims), f"{action.id}'s cancel never ended")


def _documents(tables):
    return {action: tables.parse(text) for action, text in tables.select(f"SELECT id, doc FROM {tables.name}")}


INVARIANTS = [
    one_send_per_claim_and_none_without,
    a_command_acts_once,
    no_effect_twice,
    no_false_verdict,
    nothing_acknowledged_is_lost,
    no_claim_after_an_acknowledged_revocation,
    aborted_only_when_the_tool_stopped,
    a_twin_runs_only_if_a_person_saw_it,
    one_compensation_per_original,
    no_step_is_claimed_behind_an_unknown_one,
    each_projector_equals_a_fresh_fold,
    every_transition_is_lawful,
    all_that_can_be_resolved_is,
]


def judge(history):
    for invariant in INVARIANTS:
        try:
            invariant(history)
        except Violation as violation:
            raise Violation(f"{invariant.__name__}: {violation}") from None
