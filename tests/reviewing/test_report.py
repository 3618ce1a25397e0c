import json
import re
from html.parser import HTMLParser

from counterfoil.reporting.page import report_page
from counterfoil_events.identity import action_id
from counterfoil_projections.coverage import coverage_of
from counterfoil_projections.evidence import Evidence
from tests.support.ledgers import on_own_embedded, refused

HOSTILE = '</dd><script>alert(1)</script><img src="x">{{ 7*7 }}\u202egnp\u200b'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        self.text += data


def outcomes(report, part):
    return [(call["action"]["key"], call["action"]["outcome"]) for call in report[part]]


def test_a_past_revocation_reports_the_calls_of_then_as_they_stand_now(scene, auditor):
    agent, grant = scene.agent, {"actor": scene.agent.name, "role": "support"}
    scene.operation("lost", cut="after")
    lost = agent.propose(scene.credit("lost", 1))
    held = scene.in_flight(scene.credit("held", 2))
    first = scene.admin.post("/v1/revocations", grant)
    assert (first["still_open"], first["others"]) == ([held.id, lost.id], [])

    held.proceed()
    agent.follow(held.id)
    agent.do("reconcile", lost.id)
    scene.admin.post("/v1/grants", grant)
    later = scene.in_flight(scene.credit("later", 3))
    second = scene.admin.post("/v1/revocations", grant | {"cancel_in_flight": True}, wait=30)
    assert auditor.get("/v1/revocations", actor=agent.name)["revision"] == second["revision"]
    assert (outcomes(second, "in_flight"), len(later.cancels)) == ([("later", "unknown")], 1)

    again = auditor.get("/v1/revocations", actor=agent.name, revision=first["revision"])
    assert outcomes(again, "in_flight") + outcomes(again, "unknown") == [("held", "executed"), ("lost", "executed")]
    assert (again["still_open"], again["other_revocations"]) == ([], [second["revision"]])
    for code, actor, query in ("forbidden", agent, {}), ("not_found", auditor, {"revision": 1}):
        with refused(code):
            actor.get("/v1/revocations", actor=agent.name, **query)


@on_own_embedded
def test_a_report_outlives_the_caches_and_shows_an_unknown_as_unknown_in_every_form(own_scene, command, tmp_path):
    scene, ledger = own_scene, own_scene.ledger
    proposal = scene.credit(HOSTILE)
    proposal["payload"]["memo"] = "\x1b[2J" + HOSTILE
    call = scene.in_flight(proposal)
    scene.admin.post(
        "/v1/revocations", {"actor": scene.agent.name, "role": "support", "cancel_in_flight": True}, wait=30
    )
    ledger.stop()
    caches = [
        file for file in ledger.data.rglob("*") if file.is_file() and "cache" in str(file.relative_to(ledger.data))
    ]
    assert caches
    for file in caches:
        file.unlink()
    ledger.start()
    scene.admin.evidence(call.id)

    shown = command("report", scene.agent.name, "--html", "report.html", "--data", ledger.data, exits=5).stdout
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    for words in shown, page.text:
        assert all(part in words for part in ("1 with an unknown outcome", "aborted", "never-asked", "Still open: 1"))
        assert all(part in words for part in ("\\u202egnp\\u200b", "\\u001b[2J", "Does not prove that nothing landed"))
        ours = words.replace('"stopped"', "")  # the target's reply is quoted as it came
        assert not re.search("stopped|failed|[\x1b\u202e\u200b]", ours)
    assert '</dd><script>alert(1)</script><img src="x">{{ 7*7 }}' in page.text
    assert page.tags.isdisjoint({"script", "img", "link"})
    assert page.attributes.isdisjoint({"src", "href"})

    report = json.loads(command("report", scene.agent.name, "--json", "--data", ledger.data, exits=5).stdout)
    late = report["in_flight"][0] | {"behind": ["reconciliation"], "reconciliation": {"behind": True}}
    assert "That is not an empty layer" in report_page(report | {"in_flight": [late]})
    coverage = coverage_of([Evidence(**late)], (), [])
    assert (coverage.status, [gap.kind for gap in coverage.gaps]) == ("unknown", ["layer-behind", "outcome-unknown"])


def test_a_report_lists_a_call_for_its_proposer_and_for_its_principal(scene):
    person = scene.add("owner", "person", "support")
    scene.admin.post("/v1/delegations", {"person": person.name, "agent": scene.agent.name})
    credit = scene.shop.operation(action_id(person.name, "credit"), hold="before")
    scene.agent.propose(scene.credit("credit", on_behalf_of=person.name), wait=0)
    credit.wait_until_held()
    for actor in scene.agent, person:
        report = scene.admin.post("/v1/revocations", {"actor": actor.name, "role": "support"})
        assert [call["id"] for call in report["in_flight"]] == [credit.id]
    credit.proceed()
