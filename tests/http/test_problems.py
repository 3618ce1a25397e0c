"""The API describes itself, and says what is wrong with a request."""

import jsonschema_rs
import pytest
from openapi_spec_validator import validate

from counterfoil.gateway.operations import OPERATIONS

ABSENT = "act_" + "0" * 32
# Nothing here reaches further than the gateway, so one log is enough.
pytestmark = [pytest.mark.parametrize("ledger", ["embedded"], indirect=True), pytest.mark.xdist_group("embedded")]


def problem(response):
    """Its status, code and detail, once it has been seen to follow RFC 9457."""
    body = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert body["status"] == response.status_code
    assert all(body[member] for member in ("type", "title", "detail", "remedy", "advice"))
    return body["status"], body["code"], body["detail"]


def test_the_openapi_document_is_valid_and_lists_every_route(ledger):
    document = ledger.http.get("/openapi.json").json()
    validate(document)
    routes = {f"{method.upper()} {path}" for path, methods in document["paths"].items() for method in methods}
    assert routes == {operation.route for operation in OPERATIONS}


def test_answers_meet_the_documents_schemas(scene, send):
    document = send("GET", "/openapi.json").json()
    action = scene.agent.propose(scene.credit("credit")).id
    for path in "/v1/actions", "/v1/actions/{id}", "/v1/actions/{id}/evidence", "/v1/me", "/v1/policy":
        response = send("GET", path.format(id=action))
        described = document["paths"][path]["get"]["responses"]["200" if response.is_success else "default"]
        schema = described["content"][response.headers["content-type"]]["schema"]
        jsonschema_rs.validate(schema | {"components": document["components"]}, response.json())


def test_every_route_needs_a_token(ledger):
    for operation in OPERATIONS:
        response = ledger.http.request(operation.method, operation.path.format(id=ABSENT))
        assert problem(response)[:2] == (401, "unauthenticated")
        assert response.headers["www-authenticate"] == "Bearer"


def test_a_wrong_token_is_refused(scene, send):
    token = scene.agent.token
    as_admin = f"{scene.admin.token.partition('.')[0]}.{token.partition('.')[2]}"
    for header in f"Basic {token}", f"Bearer {token[:-1]}", f"Bearer {as_admin}", "Bearer cf_é.é", "Bearer cf_":
        assert problem(send("GET", "/v1/me", headers={"authorization": header.encode()}))[0] == 401


@pytest.mark.parametrize("change", ["/v1/tokens", "/v1/token-withdrawals"])
def test_a_token_that_was_replaced_or_withdrawn_stops_at_once(scene, send, change):
    scene.admin.post(change, {"actor": scene.agent.name})
    assert problem(send("POST", "/v1/actions", json=scene.credit("credit")))[0] == 401
    assert not scene.operation("credit").calls


def test_an_agent_may_not_administer(scene, send):
    name = scene.agent.name
    for path, body in {
        "actors": {"name": "accomplice"},
        "tokens": {"actor": "admin"},
        "token-withdrawals": {"actor": name},
        "grants": {"actor": name, "role": "admin"},
        "delegations": {"person": scene.lead.name, "agent": name},
        "revocations": {"actor": name, "role": "support"},
        "policy": {"toml": ""},
        "resumptions": {"note": "all is well"},
    }.items():
        assert problem(send("POST", f"/v1/{path}", json=body))[:2] == (403, "forbidden")


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ('{"tool": "issue_credit"}', "invalid", "key"),
        ('{"key": "k", "tool": "issue_credit", "paylod": {}}', "invalid", "did you mean payload"),
        ('{"key": "k", "tool": "issue_credit", "payload": []}', "invalid", "payload"),
        ('{"key": "a\\nb", "tool": "issue_credit"}', "invalid", "key"),
        ('{"key": "k", "tool": "t", "preconditions": [{"version": 1.5}]}', "invalid", "preconditions.0.version"),
        ('{"key": "k", "tool": "t", "payload": {"amount": NaN}}', "invalid", "payload.amount"),
        ('{"key": "k", "tool": "issue_credit", "payload": {"account": "a"}}', "payload_invalid", "amount"),
        ('{"key": "k", "tool": "read_account"}', "template_unfilled", "payload.account"),
        ('{"key": "k", "tool": "issue_debit"}', "tool_unknown", "issue_debit"),
        ('{"key": "k",', "malformed", "line 1"),
        ("[]", "malformed", "object"),
    ],
)
def test_a_wrong_proposal_names_the_field(send, body, code, words):
    status, found, detail = problem(send("POST", "/v1/actions", content=body))
    assert (status // 100, found) == (4, code)
    assert words in detail


@pytest.mark.parametrize(
    ("route", "status", "words"),
    [
        ("GET /v1/nothing", 404, "/v1/nothing"),
        (f"GET /v1/actions/{ABSENT}", 404, ABSENT),
        ("GET /v1/actions/order-7", 404, "?key="),
        ("DELETE /v1/actions", 405, "DELETE"),
        (f"GET /v1/actions/{ABSENT}?wait=nan", 422, "wait"),
        ("GET /v1/actions?staus=pending", 422, "did you mean status"),
        ("GET /v1/actions?limit=0", 422, "limit"),
        ("GET /v1/actions?after=%00", 422, "after"),
    ],
)
def test_a_wrong_address_is_named(send, route, status, words):
    found, _, detail = problem(send(*route.split()))
    assert found == status
    assert words in detail


@pytest.mark.parametrize("size", [300_000, 1_100_000], ids=["payload", "body"])
def test_too_much_is_refused_and_leaves_the_key_unused(scene, send, size):
    assert problem(send("POST", "/v1/actions", json=scene.email("email", "x" * size)))[:2] == (413, "too_large")
    assert scene.agent.propose(scene.email("email")).attempt == 1
