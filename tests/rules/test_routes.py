"""The class decides the route, and an approval binds what was shown."""

import pytest

from counterfoil_events import commands as cmd
from counterfoil_events.identity import action_id
from tests.rules.world import POLICY, refused

SEEN = [{"record": "a", "version": 1}]


@pytest.mark.parametrize("tool", ["look", "put", "pay"])
def test_it_runs_alone(world, tool):
    action = world.propose(tool)
    assert (action.phase, action.approver, len(world.sent(action))) == ("in_flight", None, 1)


@pytest.mark.parametrize(
    ("tool", "more", "why"),
    [
        ("edit", {"preconditions": [{"record": "a"}]}, "reversible"),
        ("untested_edit", {"preconditions": SEEN}, "reversible"),
        ("pay", {"payload": {"amount": 51}}, "compensable"),
        ("pay", {"payload": {"amount": "20"}}, "compensable"),
        ("pay", {"payload": {"sum": 20}}, "compensable"),
        ("pay", {"preconditions": SEEN}, "precondition_unchecked"),
        ("mail", {}, "irreversible"),
        ("look", {"classification": "irreversible"}, "irreversible"),
    ],
)
def test_it_waits_for_a_person(world, tool, more, why):
    action = world.propose(tool, **more)
    assert (action.phase, action.code, world.effects) == ("pending", why, [])


@pytest.mark.parametrize(
    ("reading", "code", "calls"),
    [
        ({"versions": [1]}, None, 1),
        ({"versions": [2]}, "precondition_failed", 0),
        ({"versions": [None]}, "precondition_unanswerable", 0),
        ({"error": "no answer"}, "precondition_unanswerable", 0),
    ],
)
def test_a_reversible_action_runs_alone_only_on_the_live_version(world, reading, code, calls):
    action = world.propose("edit", preconditions=SEEN)
    assert not world.sent(action)
    world.read(action, **reading)
    assert (action.code, len(world.sent(action))) == (code, calls)


def test_a_proposal_cannot_lower_the_class(world):
    action = world.propose("mail", classification="read")
    assert (action.phase, action.code, world.effects) == ("refused", "class_lowered", [])


def test_a_pending_action_expires_after_three_days_and_may_be_proposed_again(world):
    action = world.propose("mail")
    shown = action.digest
    world.wait("2d 23h")
    assert action.phase == "pending"
    world.wait("1h")
    with refused("already_decided", "expired"):
        world.approve(action)
    world.propose("mail")
    with refused("digest_mismatch"):
        world.approve(action, digest=shown)
    assert (action.phase, action.attempt, world.effects) == ("pending", 2, [])


def test_an_approval_expires_after_an_hour_without_a_claim(world):
    world.queueing = True
    action = world.approve(world.propose("mail"))
    world.queueing = False
    world.wait("1h")
    assert (action.phase, action.code, world.effects) == ("expired", "approval_expired", [])


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (cmd.ApplyPolicy(toml=POLICY + 'timeout = "1s"'), "policy_changed"),
        (cmd.Revoke(actor="lead", role="judge"), "approver_revoked"),
    ],
)
def test_an_unclaimed_approval_goes_back_to_pending(world, change, why):
    world.queueing = True
    action = world.approve(world.propose("mail"))
    world.queueing = False
    world.administer(change)
    assert (action.phase, action.code, world.effects) == ("pending", why, [])


def test_a_person_never_approves_their_own_proposal(world):
    with refused("own_action"):
        world.approve(world.propose("mail", by="lead"), by="lead")


def test_the_principal_may_approve_unless_the_tool_needs_a_second_person(world):
    world.administer(cmd.Delegate(person="owner", agent="agent"))
    assert world.sent(world.approve(world.propose("mail", on_behalf_of="owner"), by="owner"))
    wire = world.propose("wire", key="second", on_behalf_of="owner")
    with refused("own_action", "second person"):
        world.approve(wire, by="owner")
    assert world.sent(world.approve(wire, by="lead"))


def test_a_revoked_delegate_cannot_supersede_what_the_person_proposed(world):
    world.administer(cmd.Delegate(person="owner", agent="agent"))
    world.reply(world.propose("pay", on_behalf_of="owner"), "not_executed")
    world.administer(cmd.Revoke(actor="owner", delegate="agent"))
    theirs = world.propose("mail", key="theirs", by="owner")
    with refused("not_delegated"):
        world.propose("pay", on_behalf_of="owner", supersedes="theirs")
    assert theirs.phase == "pending"


def test_a_delegate_cannot_reach_by_its_key_an_action_that_it_may_not_see(world):
    world.administer(cmd.Delegate(person="owner", agent="agent"))
    theirs = world.propose("mail", key="theirs", by="owner")
    with refused("not_found"):
        world.order(cmd.InspectAction(), theirs.id, "agent")
    with refused("not_found"):
        world.order(cmd.CancelKey(key="theirs", on_behalf_of="owner"), action_id("owner", "theirs"), "agent")


def test_a_delegate_learns_nothing_by_proposing_the_persons_own_key(world):
    world.administer(cmd.Delegate(person="owner", agent="agent"))
    world.propose("mail", {"iban": "private"}, by="owner")
    with refused("key_in_use") as refusal:
        world.propose("mail", {"other": 1}, on_behalf_of="owner")
    assert "private" not in str(refusal.value)


def test_an_approver_is_told_that_a_stated_version_cannot_be_checked(world):
    assert world.propose("mail", preconditions=[{"record": "a", "version": 1}]).code == "precondition_unchecked"


def test_a_correction_that_is_refused_withdraws_nothing(world):
    world.propose("mail", {"text": "taken"}, key="other")
    old = world.propose("mail", {"text": "wrong"})
    assert world.propose("mail", {"text": "taken"}, key="corrected", supersedes="first").code == "twin_unresolved"
    assert old.phase == "pending"


def test_an_approved_step_is_shown_again_if_the_step_before_it_is_closed_unknown(world):
    first = world.reply(world.propose("pay", run="run"), "unknown")
    second = world.approve(world.propose("mail", key="second", run="run"))
    world.order(cmd.ReleaseAction(note="nobody knows", reason="checked_elsewhere", evidence="x"), first.id, "admin")
    world.wait("1s")
    assert (second.phase, second.code) == ("pending", "run_unknown")
    assert world.approve(second).phase == "in_flight"


def test_a_withdrawn_token_refuses_what_still_waits(world):
    waiting = world.propose("mail")
    world.administer(cmd.WithdrawToken(actor="agent"))
    assert (waiting.phase, waiting.code) == ("refused", "token_withdrawn")


def test_a_proposal_cannot_choose_another_compensation(world):
    assert world.propose("pay", compensation="look").code == "compensation_mismatch"


def test_a_query_uses_the_claims_policy_unless_an_admin_asks_for_todays(world):
    action = world.reply(world.propose("pay"), "unknown")
    world.administer(cmd.ApplyPolicy(toml=POLICY + "[roles.later]"))
    world.order(cmd.ReconcileAction(), action.id, "agent")
    with refused("forbidden"):
        world.order(cmd.ReconcileAction(todays_policy=True), action.id, "agent")
    world.order(cmd.ReconcileAction(todays_policy=True), action.id, "admin")
    revisions = [ask.question.policy_revision for ask in world.asked(action)[-2:]]
    assert revisions == [action.claims[0].policy_revision, world.authority.revision]


def test_an_auto_approve_that_is_not_a_boolean_means_no(world):
    world.administer(cmd.ApplyPolicy(toml=POLICY.replace("payload.amount <= 50", "payload.amount")))
    assert world.propose("pay").phase == "pending"


def test_a_delegate_cannot_supersede_what_it_may_not_see(world):
    world.administer(cmd.Delegate(person="owner", agent="agent"))
    theirs = world.propose("mail", key="theirs", by="owner")
    with refused("cannot_supersede", "no other action"):
        world.propose("look", on_behalf_of="owner", supersedes="theirs")
    assert theirs.phase == "pending"
