"""A file as people type it works like a clean one, or gets a message that names the cause."""

import tomllib
from unicodedata import normalize

import pytest

from counterfoil_events import strict_json
from counterfoil_events.policy import Policy, parse_policy
from counterfoil_events.proposal import Proposal
from counterfoil_events.replies import Reply, read_reply
from counterfoil_events.values import parse_duration
from tests.rules.world import POLICY, refused

PAY = '[tools.pay]\nclass = "compensable"\ncompensation = "pay"\n'


def decomposed(text):
    return normalize("NFD", text)


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_policy_may_have_any_line_ends(end):
    assert parse_policy(POLICY.replace("\n", end).encode("utf-8-sig")) == parse_policy(POLICY.encode())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("description = \u201cPays\u201d", "line 4.*left double quotation mark"),
        ("timeout\u00a0= '1s'", "no-break space"),
        ("second_person = True", "near `second_person = True`.*lower case"),
        ('auto_approve = "seats <= 4"', "auto_approve knows .*, but not seats"),
        ('reply.executed = "status == 200"', "reply.executed knows .*code, headers, body, but not status"),
        ('call = "POST http://127.0.0.1/{original.ref}"', "original has .*reference.*, but not ref"),
        ('twin_window = "1M"', "minutes or months"),
        ('twin_window = "P1M"', "minutes or months"),
    ],
)
def test_a_slip_in_a_policy_is_named(line, words):
    with refused("policy_invalid", words):
        parse_policy((PAY + line).encode())


def test_an_expression_may_use_types_and_names_of_its_own():
    rule = "payload.lines.all(line, type(line.sum) == int) && payload.tags.map(t, t != '', t).exists(x, x == 'a')"
    assert parse_policy(f'{PAY}auto_approve = "{rule}"'.encode()).tools["pay"].auto_approve == rule


@pytest.mark.parametrize(("typed", "seconds"), [("P1D", 86400), ("P1DT1H30M", 91800), ("PT5M", 300), ("1H30M", 5400)])
def test_a_duration_may_be_spelt_in_other_ways(typed, seconds):
    assert parse_duration(typed).total_seconds() == seconds


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ('{"key": "a"}'.encode("utf-16"), "save it as UTF-8"),
        ("{\n\u201ckey\u201d: 1}".encode(), "line 2 .*left double quotation mark"),
        (b'{"key": "a",}', 'near `{"key": "a",}`'),
    ],
)
def test_a_slip_in_a_proposal_is_named(typed, words):
    with refused("malformed", words):
        strict_json.loads(typed)


@pytest.mark.parametrize(
    "rule", ["headers['X-Booking']", "'X-Booking' in headers ? headers.Location : 'None'", "headers.location"]
)
def test_a_header_is_found_in_any_case(rule):
    tool = parse_policy(f'{PAY}reply.reference = "{rule}"'.encode()).tools["pay"]
    assert read_reply(tool, Reply(200, {"x-booking": "B-7", "location": "B-7"}, None), {}).reference == "B-7"


def test_other_text_keeps_its_case():
    rule = "body.error == 'no headers.Authorization' && headers['X-A'] == 'B'"
    tool = parse_policy(f'{PAY}reply.not_executed = "{rule}"'.encode()).tools["pay"]
    assert (
        read_reply(tool, Reply(200, {"x-a": "B"}, {"error": "no headers.Authorization"}), {}).outcome == "not_executed"
    )


def test_only_a_compensation_can_be_approved_by_its_prior_state():
    rule = 'auto_approve = "prior.balance > 0"\n'
    assert parse_policy((PAY + rule).encode())
    with refused("policy_invalid", "but not prior"):
        parse_policy(f'{PAY}[tools.other]\nclass = "compensable"\ncompensation = "pay"\n{rule}'.encode())


def test_a_misspelt_policy_that_is_already_on_the_log_still_reads():
    assert Policy.model_validate(tomllib.loads(PAY + 'auto_approve = "seats <= 4"')).tools["pay"].auto_approve


def test_a_key_that_grows_too_long_when_its_accents_are_made_alike_is_refused():
    with refused("invalid", "key: .*512"):
        strict_json.validate(Proposal, {"tool": "pay", "key": "k" * 511 + "\u095b"})


def test_a_reference_that_is_not_found_goes_on_the_record():
    tool = parse_policy(f'{PAY}reply.reference = "body.boking"'.encode()).tools["pay"]
    assert "reference was not found" in read_reply(tool, Reply(200, {}, {"booking": 7}), {}).reason


def test_a_rule_that_fails_is_not_said_to_be_false(world):
    assert "fails on this payload" in world.propose("pay", {"amount": "20"}).detail


def test_a_key_is_the_same_however_its_accents_are_encoded(world):
    assert world.propose("pay", key=decomposed("café")) is world.propose("pay", key="café")


def test_a_payload_with_its_accents_encoded_otherwise_is_a_twin_and_no_replay(world):
    first = world.propose("pay", {"amount": 20, "to": "José"})
    other = {"amount": 20, "to": decomposed("José")}
    assert world.propose("pay", other, key="second").twin == first.id
    with refused("fingerprint_mismatch", r'"Jos\\u00e9", now "Jose\\u0301"'):
        world.propose("pay", other)
