"""An agent that can write to the events topic still cannot approve."""

import pytest

from counterfoil.demo.process import until
from counterfoil.keys import Keys
from counterfoil.log.seals import seal
from counterfoil_events.action_events import ActionApproved
from counterfoil_events.event import encode
from counterfoil_events.identity import partition_of
from tests.support.ledgers import on_kafka
from tests.support.topics import Topics, logged


@on_kafka
@pytest.mark.parametrize("sealed", [False, True], ids=["unsigned", "signed-with-its-token"])
def test_c12_an_approval_written_straight_to_the_log_has_no_effect_and_is_counted(scene, sealed):
    topics, email = Topics(scene.ledger), scene.operation("email")
    action = scene.agent.propose(scene.email("email"))
    scene.admin.post("/v1/grants", {"actor": scene.lead.name, "role": "auditor"})  # every partition is now up to date
    [created] = logged(scene.ledger, "ledger.created")
    ledger, number = created["ledger"], partition_of(action.id, created["partitions"])
    end = 1 + max(record.offset() for record in topics.records("events") if record.partition() == number)
    approval = ActionApproved(
        subject=action.id,
        sequence=action.sequence + 1,
        time=action.updated_at,
        attempt=1,
        approver=scene.lead.name,
        role="lead",
        digest=action.digest,
        action_class=action.action_class,
        policy_revision=scene.admin.get("/v1/policy")["revision"],
        expires_at=action.expires_at,
    )
    batch = seal(Keys(scene.agent.token, ledger).signing, ledger, number, end, [encode(approval, ledger)])
    written = topics.send(batch.values[0], [("seal", batch.seal)] * sealed, topic="events", partition=number)
    assert written.offset() == end

    assert scene.agent.propose(scene.read("goes on")).outcome == "executed"
    taken = until(lambda: logged(scene.ledger, "partition.taken", subject=f"partition-{number}")[1:], "a takeover")
    assert taken[-1]["sequence"] - taken[-1]["void_records"] == end
    assert (scene.agent.evidence(action.id)["action"]["status"], email.calls) == ("pending", [])
    assert scene.agent.get("/v1/actions", key="email")["items"][0]["status"] == "pending"
    assert (scene.lead.approve(action).outcome, len(email.calls)) == ("executed", 1)
