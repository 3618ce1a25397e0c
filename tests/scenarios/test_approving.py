"""An approval binds what the person saw, the first decision wins, and the claim checks everything again."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from threading import Barrier

from counterfoil.demo.actor import Refused
from tests.support.ledgers import MORE_POLICY, refused, serving, with_trial_role
from tests.support.topics import logged

RACERS = 20


def approved_and_waiting(scene, proposal):
    """Approves a step that cannot be claimed yet. What it returns lets the step go on, and gives its end."""
    earlier = scene.operation("earlier", cut="after")
    scene.agent.propose(scene.credit("earlier", run="order"))
    action = scene.lead.approve(scene.agent.propose(proposal | {"run": "order"}), wait=0)
    assert action.status == "approved"

    def go_on():
        assert scene.admin.do("reconcile", earlier.id).outcome == "executed"
        ended = scene.admin.follow(action.id, to="rest")
        assert not scene.shop.operation(action.id).calls
        return ended.status, ended.code

    return go_on


def test_c4_an_approval_does_not_stretch_to_another_payload(scene):
    small = scene.credit("credit", 10, classification="irreversible")
    large = small | {"payload": {"account": "someone-else", "amount": 1000}}
    shown = scene.agent.propose(small)
    scene.lead.approve(shown)

    with refused("fingerprint_mismatch"):
        scene.agent.propose(large)
    other = scene.agent.propose(large | {"key": "other"})
    with refused("digest_mismatch"):
        scene.lead.do("approve", other.id, digest=shown.digest)

    for action, code in (shown, "fingerprint_mismatch"), (other, "digest_mismatch"):
        assert [each["code"] for each in scene.admin.evidence(action.id)["request"]["refused_commands"]] == [code]
    assert [call.body for call in scene.operation("credit").calls] == [small["payload"]]
    assert not scene.operation("other").calls


def test_c5_each_decision_reaches_only_its_own_action(scene):
    first, second, third = (scene.agent.propose(scene.email(key, text=key)) for key in "123")
    scene.lead.approve(third)
    scene.lead.do("reject", first.id)

    assert [scene.lead.look(each.id).status for each in (first, second, third)] == ["rejected", "pending", "settled"]
    assert [len(scene.operation(key).calls) for key in "123"] == [0, 0, 1]


def test_c6_of_twenty_racing_decisions_one_wins_and_the_others_are_told(scene):
    waiting, person, start = scene.agent.propose(scene.email("email")), scene.lead, Barrier(RACERS, timeout=60)

    def decide(number):
        lead = replace(person, http=gateways[number % 2])
        start.wait()
        try:
            return lead.approve(waiting) if number % 4 < 2 else lead.do("reject", waiting.id)
        except Refused as refusal:
            return refusal

    second = serving(scene.ledger, "gateway") if scene.ledger.kafka else nullcontext(scene.ledger.http)
    with second as other, ThreadPoolExecutor(RACERS) as pool:
        gateways = [scene.ledger.http, other]
        answers = list(pool.map(decide, range(RACERS)))

    [winner] = [answer for answer in answers if not isinstance(answer, Refused)]
    assert [answer.code for answer in answers if answer is not winner] == ["already_decided"] * (RACERS - 1)
    assert len(scene.operation("email").calls) == {"settled": 1, "rejected": 0}[winner.status]


def test_c11_nothing_runs_once_the_role_is_revoked(scene):
    go_on = approved_and_waiting(scene, scene.credit("credit", 500))
    revoked = scene.admin.post("/v1/revocations", {"actor": scene.agent.name, "role": "support"})
    assert go_on() == ("refused", "grant_revoked")
    request = scene.admin.evidence(scene.operation("credit").id)["request"]
    assert (request["role"], request["refused_at_revision"]) == ("support", revoked["revision"])


def test_c11_nothing_runs_once_the_policy_is_tightened(own_scene):
    go_on = approved_and_waiting(own_scene, own_scene.credit("credit", 500))
    own_scene.admin.post("/v1/policy", {"toml": own_scene.shop.policy(MORE_POLICY).replace("<= 50", "<= 5")})
    assert go_on() == ("pending", "policy_changed")


def test_c11_nothing_runs_once_the_approval_has_expired(scene):
    go_on = approved_and_waiting(with_trial_role(scene), scene.credit("credit", 500, tool="brief_credit"))
    scene.admin.follow(scene.operation("credit").id)
    assert go_on() == ("expired", "approval_expired")


def test_c11_nothing_runs_once_the_record_has_changed(scene):
    go_on = approved_and_waiting(scene, scene.update("write", classification="irreversible"))
    scene.record.update(value="edited", version=2)
    assert go_on() == ("refused", "precondition_failed")
    assert scene.record == {"value": "edited", "version": 2}


def test_c12_an_agent_cannot_approve_even_with_an_approving_role(scene):
    scene.admin.post("/v1/grants", {"actor": scene.agent.name, "role": "lead"})
    waiting = scene.agent.propose(scene.email("email"))
    with refused("forbidden"):
        scene.agent.request(
            "POST", f"/v1/actions/{waiting.id}/approve", {"x-actor": scene.lead.name}, json={"digest": waiting.digest}
        )
    assert logged(scene.ledger, "command.refused", action=waiting.id, source=scene.agent.name)
    assert (scene.agent.look(waiting.id).status, scene.operation("email").calls) == ("pending", [])


def test_c12_naming_another_actor_lends_no_authority(scene):
    stranger = scene.add("stranger", "agent")
    with refused("not_delegated"):
        stranger.propose(scene.credit("credit", on_behalf_of=scene.agent.name))
    assert logged(scene.ledger, "command.refused", source=stranger.name)
    assert not scene.operation("credit").calls


def test_a_correction_supersedes_the_old_proposal_and_is_routed_afresh(scene):
    old = scene.agent.propose(scene.credit("old", 500))
    corrected = scene.agent.propose(scene.credit("corrected", 50, supersedes="old"))
    with refused("already_decided"):
        scene.lead.approve(old)

    assert (scene.agent.look(old.id).status, corrected.status) == ("withdrawn", "settled")
    assert not scene.operation("old").calls
    assert [effect.body["amount"] for effect in scene.operation("corrected").effects] == [50]


def test_conditional_writes_to_one_record_run_one_at_a_time(scene):
    first, second = scene.in_flight(scene.update("first")), scene.operation("second")
    assert scene.agent.propose(scene.update("second", "newer"), wait=0.2).status == "approved"
    first.proceed()
    assert (scene.agent.follow(second.id).code, second.calls) == ("precondition_failed", [])
