"""Schemathesis makes requests from /openapi.json, valid and not, and real names take them past the first check."""

from contextlib import suppress

import pytest
import requests
import schemathesis
from hypothesis import given
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from counterfoil.gateway.operations import OPERATIONS
from counterfoil_events.policy import parse_policy
from counterfoil_events.refusals import Refusal
from tests.robustness.cast import HOLDER, Cast
from tests.robustness.examples import seeded

pytestmark = pytest.mark.xdist_group("openapi")
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
DECISIONS = ["preview", "approve", "reject"]
STATES = dict.fromkeys([*DECISIONS, "cancel"], "pending") | {"claim": "unclaimed", "undo": "executed"}
CALLERS = dict.fromkeys(DECISIONS, "approver") | {"undo": "undoer", "propose": "proposer"}


@pytest.fixture(scope="module")
def api(module_scene):
    cast = Cast(module_scene)
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    schema = schemathesis.openapi.from_dict(module_scene.ledger.http.get("/openapi.json").json(), config=config)
    with requests.Session() as session:
        session.trust_env = False
        yield cast, schema, session
    assert cast.executed().outcome == "executed"


def make_real(fields, real, random):
    """Mostly. The admin is never named, so it keeps its token and its role."""
    for name in sorted(fields.keys() & real.keys()) if isinstance(fields, dict) else ():
        if random.random() < 0.8 or fields[name] == "admin":
            fields[name] = real[name]


def keep_the_policy(body, ours):
    """Any other policy that would load, as an empty one does, is never sent."""
    if isinstance(body, dict) and isinstance(body.get("toml"), str):
        with suppress(Refusal, UnicodeEncodeError):
            parse_policy(body["toml"].encode())
            body["toml"] = ours


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)
def test_no_request_gets_a_5xx_or_an_answer_that_the_document_does_not_describe(api, operation):
    (cast, schema, session), (module, verb) = api, operation.name.split(".")
    ledger, described = cast.scene.ledger, schema[operation.path][operation.method]
    caller = getattr(cast, "proposer" if module == "holding" else CALLERS.get(verb, "admin"))
    action, spare = getattr(cast, STATES.get(verb, "unknown"))(), cast.spare()
    real = {"actor": spare, "agent": spare, "role": "support", "roles": ["support"], "tool": "own_pay"}
    real |= dict.fromkeys(["person", "principal", "on_behalf_of"], cast.principal.name)
    real |= {"digest": action.digest, "holder": HOLDER, "attempt": action.attempt, "partition": 1}
    real |= {"records": [{"id": action.id, "sequence": 1}]} | ({"name": action.key} if module == "runs" else {})

    @seeded(5, shrink=False)
    @given(st.one_of([described.as_strategy(mode) for mode in schemathesis.GenerationMode]), st.randoms())
    def answered(case, random):
        if "{id}" in operation.path and random.random() < 0.9:
            case.path_parameters = {"id": action.id}
        make_real(case.body, real, random)
        make_real(case.query, real, random)
        keep_the_policy(case.body, ledger.config.read_text())
        if "wait" in operation.query.model_fields:
            case.query = dict(case.query or {}, wait=0)
        headers = {"Authorization": f"Bearer {caller.token}"}
        response = case.call(ledger.url, session=session, headers=headers)
        case.validate_response(response, checks=CHECKS)
        assert response.status_code != 401

    answered()
