"""One partition in memory, with a clock that moves only when a test says so."""

from datetime import UTC, datetime

import pytest

from counterfoil_events import commands as cmd
from counterfoil_events.action import Action
from counterfoil_events.aggregates import Aggregate
from counterfoil_events.authority import Authority
from counterfoil_events.effects import Ask, ReadPreconditions, Send
from counterfoil_events.event import decode, encode
from counterfoil_events.identity import action_id
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import deciding
from counterfoil_events.rules.administering import administer
from counterfoil_events.rules.marks import marks, tags
from counterfoil_events.rules.step import Step
from counterfoil_events.values import parse_duration

TOOLS = {
    "look": 'class = "read"',
    "put": 'class = "idempotent"\ndedupe_window = "1h"',
    "edit": 'class = "reversible"\ncompensation = "mail"\ncompensation_tested = true\n'
    'precondition = "GET http://127.0.0.1/{record}"',
    "untested_edit": 'class = "reversible"\ncompensation = "mail"\nprecondition = "GET http://127.0.0.1/{record}"',
    "pay": 'class = "compensable"\ncompensation = "mail"\nauto_approve = "payload.amount <= 50"\nmax_attempts = 2',
    "refund": 'class = "compensable"\ncompensation = "mail"\nauto_approve = true\ntwin_on = ["order.id"]',
    "mail": 'class = "irreversible"',
    "wire": 'class = "irreversible"\nsecond_person = true',
}
REQUESTS = 'call = "POST http://127.0.0.1/"\nstatus = "GET http://127.0.0.1/{id}"\nreconcile_after = []'
POLICY = f"[roles.doer]\ntools = {list(TOOLS)}\n[roles.judge]\napproves = {list(TOOLS)}\n" + "".join(
    f"[tools.{name}]\n{settings}\n{REQUESTS}\n" for name, settings in TOOLS.items()
)


def refused(code, words=""):
    return pytest.raises(Refusal, match=f"^{code}: .*{words}")


class World:
    """It is the rules' `Facts`. Every event passes through its form on the log."""

    halted = False

    def __init__(self):
        self.now, self.offset = datetime(2030, 1, 1, tzinfo=UTC), 0
        self.authority, self.effects = Authority(), []
        self._aggregates, self._marks, self._calls_changed = {}, {}, {}
        self.administer(cmd.ApplyPolicy(toml=POLICY))
        for name in "agent", "other":
            self.administer(cmd.AddActor(name=name, roles=["doer"]))
        for name in "lead", "owner":
            self.administer(cmd.AddActor(name=name, kind="person", roles=["doer", "judge"]))
        self.administer(cmd.AddActor(name="admin", kind="person", roles=["admin"]))

    # What the rules may know.

    def action(self, action_id):
        return self._aggregates.setdefault(action_id, Aggregate.of(Action(action_id))).state

    def record(self, action, event, fields):
        calls = [claim.ended_at for claim in action.claims]
        made = event(originator_id=action.id, originator_version=action.sequence + 1, **fields)
        decode(encode(made, "test")).mutate(self._aggregates[action.id])
        self._marks |= dict.fromkeys(marks(made, action), action.id)
        self.offset += 1
        if calls != [claim.ended_at for claim in action.claims]:
            self._calls_changed[action.id] = self.now

    def marked(self, mark):
        return self._marks.get(mark)

    def tagged(self, tag):
        return [action for action in self._open() if tag in tags(action)]

    def watched(self, action):
        return self.now - self._calls_changed[action.id]

    def busy(self, action, effect):
        return False

    def take_turn(self, action, locks):
        return not self.queueing

    queueing = False
    """While it is set, an approved action does not get its turn."""

    def wait_for(self, action, blocker):
        pass

    def offer(self, action):
        return None

    def ticket(self):
        return str(self.offset)

    # What happens to it.

    def administer(self, command):
        event, fields = administer(self.authority, command, serial=1)
        version = self.authority.revision + 1
        self.authority.evolve(event(subject="authority", sequence=version, time=self.now, **fields))
        self.wait("0s")

    def order(self, command, subject, by=None):
        step = Step(self, self.now)
        action = deciding.decide(step, cmd.Request(command, subject, by and cmd.Caller(by, 1)))
        self.effects += step.effects
        return action

    def wait(self, duration):
        self.now += parse_duration(duration)
        for action in self._open():
            self.order(cmd.Advance(), action.id)

    def propose(self, tool, payload=None, key="first", by="agent", **more):
        proposal = Proposal(tool=tool, key=key, payload=payload or {"amount": 20}, **more)
        return self.order(proposal, action_id(proposal.on_behalf_of or by, key), by)

    def approve(self, action, by="lead", digest=None):
        return self.order(cmd.ApproveAction(digest=digest or action.digest), action.id, by)

    def reply(self, action, outcome, call=-1):
        verdict = cmd.Verdict(outcome=outcome, reason=f"the call says {outcome}")
        report = cmd.ReportCall(ticket=self.sent(action)[call].ticket, verdict=verdict, returned=True)
        return self.order(report, action.id)

    def ask(self, action):
        self.order(cmd.ReconcileAction(), action.id, "admin")
        return self.asked(action)[-1].question

    def answer(self, action, outcome, question=None):
        verdict = cmd.Verdict(outcome=outcome, reason=f"the query says {outcome}")
        return self.order(cmd.ReportQuery(question=question or self.ask(action), verdict=verdict), action.id)

    def read(self, action, **reading):
        sequence = self._effects(action, ReadPreconditions)[-1].sequence
        return self.order(cmd.ReportPreconditions(sequence=sequence, **reading), action.id)

    # What it did.

    def sent(self, action):
        return self._effects(action, Send)

    def asked(self, action):
        return self._effects(action, Ask)

    def _effects(self, action, kind):
        return [effect for effect in self.effects if type(effect) is kind and effect.action == action.id]

    def _open(self):
        return [aggregate.state for aggregate in self._aggregates.values() if aggregate.state.is_open]
