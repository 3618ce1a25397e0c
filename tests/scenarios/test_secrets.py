"""The log is kept for ever, so no credential may reach it."""

import json

from counterfoil.demo.operation import Reply
from tests.support.topics import Topics


def test_c14_no_token_or_credential_is_kept_even_when_the_target_echoes_it(scene):
    ledger, echo = scene.ledger, {"you_sent": f"Bearer {scene.shop.key}"}
    troubles = {
        "reply": {"reply": Reply(200, {"id": scene.shop.key} | echo)},
        "error": {"fail": Reply(401, f"<p>{scene.shop.key} is wrong</p>".encode())},
        "answer": {"cut": "after", "answer": Reply(200, {"status": "executed"} | echo)},
    }
    kept = {}
    for amount, (key, trouble) in enumerate(troubles.items()):
        credit = scene.operation(key, **trouble)
        scene.agent.propose(scene.credit(key, amount))
        assert scene.agent.do("reconcile", credit.id).outcome != "unknown"
        assert credit.calls[0].headers["authorization"] == echo["you_sent"]
        kept[key] = json.dumps(scene.admin.evidence(credit.id)).encode()

    kept["policy"] = json.dumps(scene.admin.get("/v1/policy")).encode()
    for file in ledger.output, *ledger.data.rglob("*"):
        if file.is_file() and file.name != "admin.token":
            kept[str(file)] = file.read_bytes()
    if ledger.kafka:
        topics = Topics(ledger)
        topics.outcome(credit.id, outcome="executed")
        for topic in "commands", "events", "outcomes":
            kept[topic] = repr([(each.key(), each.value(), each.headers()) for each in topics.records(topic)]).encode()

    assert b"you_sent" in kept["reply"]
    for marker in scene.shop.key, scene.agent.token, scene.admin.token:
        assert [place for place, content in kept.items() if marker.encode() in content] == []
