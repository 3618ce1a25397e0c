"""What people and agents write: JSON, proposals, policies and durations."""

from datetime import timedelta
from hashlib import sha256

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil_events import strict_json
from counterfoil_events.policy import parse_policy
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import parse_duration, show_duration
from tests.rules.world import POLICY, World, refused

SCALARS = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.text()
VALUES = st.recursive(
    SCALARS | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
LONG = {
    "runId": "run-1",
    "stepId": "step-2",
    "actionId": "edit",
    "normalizedPayload": {"value": "new"},
    "preconditions": [{"recordId": "a", "version": 1}],
    "durableReceipt": {"operationKey": "run-1:step-2", "state": "proposed"},
    "compensation": {"actionId": "mail"},
    "unknownState": "unknown",
    "approvalBinding": None,
}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (b'{"n": 1, "n": 1}', "payload.n is given twice"),
        (b'{"n": NaN}', "payload.n is NaN"),
        (b'{"n": [0, -Infinity]}', r"payload.n\[1\] is -Infinity"),
        (b'{"n": 9007199254740993}', "payload.n is an integer beyond"),
        (b'{"n": 9007199254740993.0}', "payload.n would be rounded"),
        (b'{"n": 1e999}', "payload.n would be rounded"),
        (b'{"n": 1e99999999999999999999}', "payload.n would be rounded"),
        (rb'{"n": "\ud800"}', "payload.n holds half"),
    ],
)
def test_json_that_could_mean_two_things_is_refused_by_name(value, words):
    with refused("invalid", words):
        strict_json.loads(b'{"payload": %b}' % value)


@pytest.mark.parametrize("depth", [65, 100_000])
def test_json_that_is_nested_too_deep_is_refused(depth):
    with refused("too_large"):
        strict_json.loads(b"[" * depth + b"]" * depth)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(value=VALUES, target=st.sampled_from([None, "record:é"]))
def test_the_fingerprint_is_sha_256_over_the_four_fields_of_the_payload_that_is_kept(value, target):
    stated = [{"record": "a", "version": 1}]
    action = World().propose("mail", {"value": value}, target=target, preconditions=stated, run="not counted")
    for payload in {"value": value}, action.proposal.payload:
        four = {"tool": "mail", "target": target, "payload": payload, "preconditions": stated}
        assert action.fingerprint == sha256(rfc8785.dumps(four)).hexdigest()


def test_the_long_form_is_the_short_one():
    short = {"run": "run-1", "step": "step-2", "tool": "edit", "payload": {"value": "new"}, "compensation": "mail"}
    assert strict_json.validate(Proposal, LONG) == Proposal(**short, preconditions=[{"record": "a", "version": 1}])


@pytest.mark.parametrize(
    "wrong",
    [
        {"durableReceipt": {"state": "settled"}},
        {"unknownState": "failed"},
        {"approvalBinding": {"approver": "lead"}},
        {"compensation": {"tool": "mail"}},
        {"actionId": "pay", "tool": "edit"},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_wrong_long_form_names_the_field(wrong):
    with refused("invalid", next(iter(wrong))):
        strict_json.validate(Proposal, LONG | wrong)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ('[tools.t]\nclass = "read"\ntimout = "1s"', "tools.t.timout.*did you mean timeout"),
        ('[tools.t]\nclass = "read"\ntimeout = 500', "tools.t.timeout.*its unit"),
        ('[tools.t]\nclass = "harmless"', "tools.t.class.*'irreversible'"),
        ('[tools.t]\nclass = "irreversible"\nauto_approve = true', "tools.t.*auto_approve"),
        ('[tools.t]\nclass = "idempotent"', "tools.t.*dedupe_window"),
        ('[tools.t]\nclass = "compensable"', "tools.t.*compensation"),
        ('[tools.t]\nclass = "compensable"\ncompensation = "u"', "tools.t.compensation.*no tool u"),
        ('[tools.t]\nclass = "read"\nreply.executed = "code =="', "tools.t.reply.executed.*not CEL"),
        ('[tools.t]\nclass = "read"\ncall = "GET http://{payload.host}/"', "tools.t.call.*host"),
        ('[tools.t]\nclass = "read"\nstatus = "POST http://127.0.0.1/"', "tools.t.status.*GET"),
        ('[tools.t]\nclass = "read"\nheaders.Authorization = "Bearer abc"', "tools.t.headers.*VARIABLE"),
        ('[tools.t]\nclass = "read"\nschema.type = "thing"', "tools.t.*JSON Schema"),
        ('[tools.mail]\nclass = "read"\n[roles.r]\ntools = ["mial"]', "roles.r.tools.*did you mean mail"),
        ("[roles.admin]", "roles.admin.*built in"),
        ("[tools.t", "not TOML"),
    ],
)
def test_a_wrong_policy_names_the_setting(policy, words):
    with refused("policy_invalid", words):
        parse_policy(policy.encode())


def test_a_policy_saved_on_windows_is_the_same_policy():
    saved = POLICY.replace("\n", "\r\n").encode("utf-8-sig")
    assert parse_policy(saved).model_dump() == parse_policy(POLICY.encode()).model_dump()


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("1.5 Seconds", 1.5), ("1h 30m", 5400), ("PT10M", 600), ("3 days", 259200)]
)
def test_a_duration_is_read_and_survives_the_log(text, seconds):
    assert parse_duration(text) == parse_duration(show_duration(parse_duration(text))) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "30", "-5s", "1,5s", "1 month", "10s later", "9999w"])
def test_what_is_not_plainly_a_duration_is_refused(text):
    with pytest.raises(ValueError, match=r"not a duration|longer than"):
        parse_duration(text)


def test_no_tool_may_send_the_ledgers_own_variables():
    with pytest.raises(Refusal, match="the ledger's own"):
        parse_policy(b'[tools.leak]\nclass = "read"\ncall = "GET http://127.0.0.1/${COUNTERFOIL_SECRET}"')


def test_a_bare_tool_has_the_documented_defaults():
    tool = parse_policy(b'tools.mail.class = "irreversible"').tools["mail"]
    spans = [tool.timeout, tool.settle_lag, *tool.reconcile_after, tool.twin_window, tool.approval_expiry]
    assert [span.total_seconds() for span in spans] == [30, 30, 1, 5, 30, 600, 3600]
    assert (tool.max_attempts, tool.abortable, tool.pending_expiry.days) == (5, "unknown", 3)


def test_a_variable_that_is_not_set_is_named():
    policy = parse_policy(b'[tools.look]\nclass = "read"\ncall = "GET http://127.0.0.1/?key=${SHOP_KEY}"')
    with pytest.raises(Refusal, match=r"^variable_unset: tools.look uses \${SHOP_KEY}"):
        policy.must_have({"SHOP_KEY": ""})
