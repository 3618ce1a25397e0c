"""Whatever JSON, templates and policies hold, the answer is right or is a refusal."""

import json
from contextlib import suppress
from datetime import UTC, date, datetime
from urllib.parse import parse_qsl, unquote, urlsplit

import rfc8785
import tomli_w
from hypothesis import example, given
from hypothesis import strategies as st

from counterfoil_events import expressions, outbound, strict_json, templates
from counterfoil_events.event import decode, encode
from counterfoil_events.ledger_events import PolicyApplied
from counterfoil_events.policy import parse_policy
from counterfoil_events.refusals import Refusal
from counterfoil_events.tool import Tool
from tests.robustness.examples import NUMBERS, TEXTS, VALUES, seeded, trees


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=7).map("".join)


@seeded(150)
@given(VALUES)
@example([1e15, 1e16, 1e21, 1e-7, -0.0, 2.0])
@example({"\uffff": 1, "\U00010000": 2})
def test_canonical_json_is_rfc_8785(value):
    assert strict_json.canonical(value) == rfc8785.dumps(value)


@seeded(150)
@given(st.binary() | joined(*'[]{},:"-.0', '"a"', '"\\ud800"', "e999", "9" * 17, "NaN", "null").map(str.encode))
def test_bytes_are_refused_or_read_as_a_value_that_has_a_canonical_form(data):
    with suppress(Refusal):
        value = strict_json.loads(data)
        assert json.loads(strict_json.canonical(value), parse_int=float) == json.loads(data, parse_int=float)


@seeded(100)
@given(VALUES)
def test_a_value_stays_data_in_a_url_a_header_and_a_body(value):
    names, text = {"payload": {"it": value}}, templates.as_text(value)
    with suppress(Refusal):
        url = urlsplit(templates.fill_url("http://shop.example/a/{payload.it}/b", names, {}))
        assert (url.netloc, url.query, url.fragment) == ("shop.example", "", "")
        assert [unquote(part) for part in url.path.split("/")] == ["", "a", text, "b"]
        assert ".." not in unquote(url.path).split("/")
    with suppress(Refusal):
        header = templates.fill_header("a {payload.it}", names, {})
        assert (header, header.isprintable()) == (f"a {text}", True)
    url = urlsplit(templates.fill_url("http://shop.example/?q={payload.it}&r=1", names, {}))
    assert parse_qsl(url.query, keep_blank_values=True) == [("q", text), ("r", "1")]
    assert templates.fill_body({"a": ["{payload.it}"]}, names) == {"a": [value]}
    assert list(templates.fill_form({"a": "{payload.it}"}, names)) == [("a", text)]


TEMPLATES = joined(*"{}/?$.é ", "{payload.it}", "{payload.it.0}", "{payload.it.²}", "{id}", "{{id}}", "${KEY}")
CEL = joined("payload.it", "[0]", ".a", " < ", " + ", " / ", "-", "0", "9223372036854775807", "'a'", "size(", ")", "!")
DURATIONS = joined("0", "1", ".", "000001", "99999", "ms", "s", "w", " ")
TOML = trees(st.booleans() | st.integers() | NUMBERS | TEXTS | TEMPLATES | st.just(date(2020, 1, 1)), TEXTS)
SCHEMAS = st.dictionaries(st.sampled_from(["type", "$ref", "pattern", "const", "maximum", "not", "enum"]), TOML)
SETTING = st.one_of(
    st.tuples(st.sampled_from(["call", "status"]), TEMPLATES.map("GET http://shop.example/".__add__)),
    st.tuples(st.sampled_from(["headers", "form"]), st.fixed_dictionaries({"a": TEMPLATES})),
    st.tuples(st.sampled_from(["timeout", "settle_lag"]), DURATIONS),
    st.tuples(st.just("auto_approve"), CEL),
    st.tuples(st.just("json"), TOML),
    st.tuples(st.just("schema"), SCHEMAS),
    st.tuples(st.sampled_from([field.alias or name for name, field in Tool.model_fields.items()]), TOML),
)


def policy_with(settings):
    tool = {"class": "compensable", "compensation": "it", "call": "POST http://shop.example/"} | dict(settings)
    return tomli_w.dumps({"tools": {"it": tool}}).encode()


@seeded(200)
@given(st.lists(SETTING, min_size=1, max_size=2).map(policy_with) | st.binary(), VALUES)
@example(policy_with({}) + b"json = " + b"[" * 220 + b"]" * 220, None)
@example(policy_with({}) + b"schema" + b".a" * 220 + b" = 1", None)
@example(policy_with({"auto_approve": "1+" * 2040 + "1 > 0"}), None)
@example(policy_with({"auto_approve": "1+" * 50_000 + "1 > 0"}), None)
@example(policy_with({"json": "{payload.it.%s}" % ("1" * 5000)}), [])
def test_a_policy_is_refused_or_survives_the_log_and_any_payload(text, value):
    try:
        policy = parse_policy(text)
    except Refusal as refusal:
        assert refusal.code == "policy_invalid"
        return
    event = PolicyApplied(originator_id="authority", originator_version=1, timestamp=datetime.now(UTC), policy=policy)
    assert decode(encode(event, "ledger")).policy.model_dump() == policy.model_dump()
    names = {"id": "act_1", "payload": {"it": value}}
    for tool in policy.tools.values():
        assert expressions.holds(tool.auto_approve or "true", names) in (True, False, None)
        assert tool.validator is None or tool.validator.is_valid(names["payload"]) in (True, False)
        with suppress(Refusal):
            assert urlsplit(outbound.call(tool, names, {"KEY": "key"}).url).netloc == "shop.example"
