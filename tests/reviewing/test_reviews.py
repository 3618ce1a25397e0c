import json

from counterfoil.ledger.shelf import EVENTS_PER_PAGE
from tests.support.ledgers import on_own_embedded, refused


def as_it_stands(action, **changes):
    return {"records": [{"id": action.id, "sequence": action.sequence} | changes]}


def test_a_review_changes_nothing_and_a_later_event_makes_it_stale(scene, auditor):
    waiting = scene.agent.propose(scene.credit("large", 80))
    first = auditor.post("/v1/reviews", as_it_stands(waiting))
    second = auditor.post("/v1/reviews", as_it_stands(waiting) | {"note": "Looks right."})
    assert (second["by"], second["note"], second["stale"]) == (auditor.name, "Looks right.", False)
    assert auditor.get("/v1/reviews", after=first["id"])["items"] == [second]
    assert scene.agent.look(waiting.id) == waiting

    settled = scene.lead.approve(waiting)
    changed = {"stale": True, "changed": [{"id": waiting.id, "sequence": settled.sequence}]}
    assert auditor.get("/v1/reviews", after=first["id"])["items"] == [second | changed]
    assert auditor.post("/v1/reviews", as_it_stands(waiting))["stale"]


def test_a_review_that_is_sent_again_has_the_same_receipt(scene, auditor):
    body = as_it_stands(scene.agent.propose(scene.credit("credit")))

    def once(body):
        return auditor.request("POST", "/v1/reviews", {"command-id": "once"}, json=body)

    assert once(body) == once(body)
    with refused("command_id_reused"):
        once(body | {"note": "Another."})


def test_only_an_overseer_reviews_and_only_what_has_been(scene, auditor):
    credit = scene.agent.propose(scene.credit("credit"))
    for code, actor, body in (
        ("forbidden", scene.lead, as_it_stands(credit)),
        ("invalid", auditor, as_it_stands(credit, sequence=credit.sequence + 1)),
        ("invalid", auditor, {"records": []}),
        ("invalid", auditor, {"records": as_it_stands(credit)["records"] * 2}),
        ("not_found", auditor, as_it_stands(credit, id="act_" + "0" * 32)),
    ):
        with refused(code):
            actor.post("/v1/reviews", body)
    with refused("forbidden"):
        scene.agent.get("/v1/reviews")


@on_own_embedded
def test_the_command_reviews_what_was_read_and_lists_every_page_after_a_kill(own_scene, command, tmp_path):
    scene, data = own_scene, ("--data", own_scene.ledger.data)
    waiting = scene.agent.propose(scene.credit("large", 80))
    (tmp_path / "read.json").write_text(json.dumps(scene.admin.evidence(waiting.id)))
    settled = scene.lead.approve(waiting)
    assert f"at {waiting.sequence}, now {settled.sequence}" in command("review", "--from", "read.json", *data).stdout
    for _ in range(EVENTS_PER_PAGE):
        scene.admin.post("/v1/reviews", as_it_stands(settled))
    scene.ledger.kill()
    scene.ledger.start()
    listed = json.loads(command("review", "--list", "--json", *data).stdout)["items"]
    assert [each["stale"] for each in listed] == [True] + [False] * EVENTS_PER_PAGE
    (tmp_path / "read.json").write_text("[1]")
    assert "is not what report" in command("review", "--from", "read.json", *data, exits=1).stderr
