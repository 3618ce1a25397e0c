"""The checks can fail: each bug is planted in the real code, alone, and a race or a seed must find it."""

import inspect
import re
import textwrap

import pytest

from counterfoil.dispatcher.errands import Errand
from counterfoil.dispatcher.exchange import Exchange
from counterfoil.ledger import handling
from counterfoil.ledger.reign import Reign
from counterfoil.ledger.router import Router
from counterfoil.log import seals
from counterfoil.projector.projector import Projector
from counterfoil_events.rules import cancelling, claiming, permits, proposing, reconciling
from tests.simulation.races import RACES
from tests.simulation.world import run_seed

SEND_FIRST = """
    for effect, decided_at in staged.effects:
        site.dispatcher.start(effect, decided_at, partial(self._report, effect))
    staged.effects.clear()
    if values:
        batch"""

# The function, a piece of its source, what takes that piece's place, and the invariant that notices.
BUGS = {
    "send before the claim is durable": (
        Reign._write,
        "\n    if values:\n        batch",
        SEND_FIRST,
        "one_send_per_claim",
    ),
    "ignore the offset stamp": (seals.append, "landed != batch.offset", "False", "one_send_per_claim"),
    "read silence as no": (Errand._send, "if silence.sent", "if False", "no_effect_twice|no_false_verdict"),
    "read a failed query as no": (Errand._ask, "Outcome.UNKNOWN", "Outcome.NOT_EXECUTED", "no_false_verdict"),
    "skip the settle lag": (reconciling._is_final, "question.final and lagged and ", "", "no_false_verdict"),
    "take a no while the call is open": (
        reconciling.query_ended,
        "_is_final(action, question)",
        "True",
        "no_false_verdict",
    ),
    "send again while unknown": (proposing.may_resend, "classes == {ActionClass.READ}", "True", "no_effect_twice"),
    "send after the deadline": (Exchange._trace, "not self._in_time()", "False", "no_false_verdict"),
    "answer without checking the log's end": (Reign._write, "end != staged.offset", "False", "no_false_verdict"),
    "acknowledge a revocation at once": (
        Router.administer,
        "await self.ask_all(record, None, self.new_id())",
        "[]",
        "no_claim_after",
    ),
    "claim under a revoked grant": (
        permits.permit,
        "principal.grants",
        "(principal.grants | principal.revoked)",
        "no_claim_after",
    ),
    "confirm a stop that was not acknowledged": (
        cancelling._state,
        "if claim.stop_acknowledged:",
        "if True:",
        "aborted_only",
    ),
    "overlook twins": (permits.twin, "action.twin_marks", "()", "a_twin_runs"),
    "run past an unknown step": (claiming.claim, "action.proposal.run and", "False and", "no_step_is_claimed"),
    "lose a batch in a projector": (
        Projector.take,
        "reader.feed(some)",
        "reader.feed(some)[-1:]",
        "each_projector",
    ),
    "obey a command twice": (handling.handle, "book.marked(name) if name else None", "None", "a_command_acts_once"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("function", "right", "wrong", "invariant"), BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_found(function, right, wrong, invariant, monkeypatch):
    source, planted = textwrap.dedent(inspect.getsource(function)), {}
    assert right in source
    exec(source.replace(right, wrong), function.__globals__, planted)
    monkeypatch.setattr(function, "__code__", planted[function.__name__].__code__)

    plays = [*((0, race) for race in RACES), *((seed, None) for seed in range(400))]
    found = (run_seed(seed, play)[2] or "" for seed, play in plays)
    assert any(re.match(f"Violation: ({invariant})", violation) for violation in found)
