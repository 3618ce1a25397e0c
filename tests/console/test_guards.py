import re

import httpx
import pytest

from counterfoil.demo.process import until
from counterfoil.gateway import links
from counterfoil_events.commands import Caller
from counterfoil_events.refusals import Refusal
from tests.support.ledgers import refused

pytestmark = pytest.mark.xdist_group("embedded")


@pytest.fixture
def http(ledger):
    with httpx.Client(base_url=ledger.url, headers={"origin": ledger.url}, trust_env=False) as http:
        yield http


def sign_in(http, actor):
    return http.post("/console/sign-in", json={"token": actor.token}).raise_for_status()


def test_the_cookie_opens_the_console_and_nothing_else(scene, http):
    cookie = sign_in(http, scene.admin).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite" in cookie and scene.admin.token.partition(".")[2] not in cookie
    [(name, value)] = http.cookies.items()
    assert "default-src 'none'" in http.get("/console/search").raise_for_status().headers["content-security-policy"]
    assert http.get("/v1/me").status_code == 401
    assert http.get("/v1/me", headers={"authorization": f"Bearer {value}"}).status_code == 401
    assert http.post("/console/v1/tokens", json={"actor": scene.lead.name}).status_code == 404
    longer = re.sub(r"\.(\d{10})\.", r".9\1.", value)
    assert http.get("/console/search", headers={"cookie": f"{name}={longer}"}).status_code == 401
    http.post("/console/sign-out")
    assert http.get("/console/search").status_code == 401


@pytest.mark.parametrize("sender", [{"origin": "http://127.0.0.1:1"}, {"origin": ""}, {"sec-fetch-site": "same-site"}])
def test_another_site_cannot_approve_or_sign_in(scene, http, sender):
    asked = scene.agent.propose(scene.email("email"))
    sign_in(http, scene.lead)
    approve = {"url": f"/console/v1/actions/{asked.id}/approve", "json": {"digest": asked.digest}}
    assert http.post(**approve, headers=sender).status_code == 403
    assert http.post("/console/sign-in", json={"token": scene.lead.token}, headers=sender).status_code == 403
    assert scene.lead.look(asked.id).status == "pending"
    assert http.post(**approve).status_code == 200


def test_the_link_that_up_prints_works_once(ledger, http):
    code = until(lambda: re.search(r"/console/enter#(\S+)", ledger.output.read_text()))[1]
    assert [http.post("/console/sign-in", json={"code": code}).status_code for _ in range(2)] == [200, 401]
    assert http.get("/console/actors").status_code == 200


def test_a_link_expires(monkeypatch):
    code, later = links.issue(Caller("admin", 1)).partition("#")[2], links.time() + links.MINUTES * 60
    monkeypatch.setattr(links, "time", lambda: later)
    with pytest.raises(Refusal, match="expired"):
        links.redeem(code)


def test_a_person_sees_and_does_only_what_their_roles_allow(scene, http):
    asked = scene.agent.propose(scene.email("private"))
    sign_in(http, scene.add("stranger", "person"))
    assert "private" not in http.get("/console/search").text + http.get("/console/inbox").text
    assert http.get(f"/console/actions/{asked.id}").status_code == 404
    assert http.get("/console/actors").status_code == 403
    sign_in(http, scene.add("auditor", "person", "auditor"))
    assert ">Approve<" not in http.get(f"/console/actions/{asked.id}").raise_for_status().text
    assert http.post(f"/console/v1/actions/{asked.id}/cancel").json()["code"] == "forbidden"


def test_a_preview_names_a_credential_and_is_only_for_approvers(scene):
    path = f"/v1/actions/{scene.agent.propose(scene.credit('credit', 900)).id}/preview"
    preview = scene.lead.get(path)
    assert preview["request"]["headers"]["authorization"] == "Bearer ${SHOP_KEY}" and preview["present"]["unread"]
    with refused("forbidden"):
        scene.agent.get(path)


def test_a_preview_says_when_the_record_has_moved_on_or_cannot_be_read(scene):
    def present(proposal):
        asked = scene.agent.propose(proposal | {"classification": "irreversible"})
        return scene.lead.get(f"/v1/actions/{asked.id}/preview")["present"]

    assert present(scene.update("old", version=7))["outdated"] == [f"{scene.account} is at version 1, not 7"]
    assert "answered 404" in present(scene.update("absent", preconditions=[{"record": "nobody"}]))["unread"]
