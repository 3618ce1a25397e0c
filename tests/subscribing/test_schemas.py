"""The generated documents, and every type of record, as tools that are not ours read them."""

import json
import subprocess
from datetime import timedelta
from itertools import chain

import jsonschema_rs
import pytest
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

from counterfoil.demo.process import COUNTERFOIL
from counterfoil_events import action_events, ledger_events
from counterfoil_events.action_events import ActionEvent
from counterfoil_events.event import EVENT_TYPES, decode, encode
from counterfoil_projections.outcomes import Standing, notice
from tests.simulation.loop import EPOCH
from tests.simulation.world import World
from tests.support.programs import npm_package

PACKAGE, VERSION = "@asyncapi/parser", "3.6.6"
PARSE = f"""
new (require("{PACKAGE}").Parser)().parse(require("fs").readFileSync(0, "utf8")).then(({{document, diagnostics}}) => {{
  const errors = diagnostics.filter(each => each.severity === 0).map(each => each.message);
  console.log(JSON.stringify({{errors, messages: document?.allMessages().length}}));
}});
"""
DOUBT = {"by": "admin", "policy_revision": 1, "deadline": EPOCH, "settle_lag": timedelta(minutes=5)}
RARE = {
    action_events.ActionDoubted: DOUBT | {"attempt": 1, "status_query": True},
    action_events.ActionConflicted: {"attempt": 1, "detail": "it said no, and then yes"},
    action_events.ActionExpired: {"attempt": 1, "code": "pending_expired", "detail": "nobody approved it"},
    ledger_events.RoleGranted: {"actor": "ana", "role": "lead"},
    ledger_events.ReviewRecorded: {"review": "1", "by": "ana", "records": ()},
    ledger_events.LogShortened: {"detail": "3 records are gone"},
    ledger_events.LogResumed: {"by": "admin", "note": "checked the shop"},
    ledger_events.TokenReplaced: {"actor": "ana", "token_serial": 2},
    ledger_events.TokenWithdrawn: {"actor": "ana"},
    ledger_events.Delegated: {"person": "ana", "agent": "bot"},
    ledger_events.DelegationRevoked: {"person": "ana", "agent": "bot"},
    ledger_events.CommandRefused: {"code": "malformed", "detail": "it is not JSON"},
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schemas")
    subprocess.run([*COUNTERFOIL, "schemas", "--out", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def records():
    """By topic: those of simulated runs, and one of each type that they lack."""
    stamp = {"subject": "authority", "sequence": 1, "time": EPOCH}
    events = [encode(kind(**stamp, **fields), "simulated") for kind, fields in RARE.items()]
    outcomes = [notice(decode(events[-1]), None)]
    for world in (World(seed).run() for seed in range(30)):
        standing = {}
        values = [value for _, value, _ in world.kafka.events(0)] + list(chain(*world.history.log.values()))
        events += values
        for event in (event for event in map(decode, values) if isinstance(event, ActionEvent)):
            standing.setdefault(event.originator_id, Standing()).evolve(event)
            outcomes.append(notice(event, standing[event.originator_id]))
    return {"events": events, "outcomes": [each.encode("simulated") for each in outcomes if each]}


def validators(out, topic):
    return {file.stem: jsonschema_rs.validator_for(json.loads(file.read_text())) for file in (out / topic).iterdir()}


@pytest.mark.parametrize("topic", ["events", "outcomes"])
def test_the_cloudevents_sdk_parses_every_type_and_each_meets_its_schema(records, out, topic):
    schemas, met = validators(out, topic), set()
    for value in records[topic]:
        event, plain = JSONFormat().read(CloudEvent, value), json.loads(value)
        assert (event.get_id(), event.get_data()) == (plain["id"], plain["data"])
        schemas[event.get_type()].validate(plain)
        assert not schemas[event.get_type()].is_valid(plain | {"data": {}})
        met.add(event.get_type())
    assert met == schemas.keys()


def test_a_command_as_an_agent_writes_it_meets_its_schema(out):
    schemas = validators(out, "commands")
    for kind, data in ("action.proposed", {"key": "k", "tool": "t"}), ("action.cancel-requested", {"key": "k"}):
        event = {"specversion": "1.0", "type": kind, "source": "agent", "id": "1", "data": data}
        assert schemas[kind].is_valid(event)
        assert not schemas[kind].is_valid(event | {"data": data | {"misspelt": 1}})


@pytest.fixture(scope="module")
def parse():
    cache = npm_package(PACKAGE, VERSION)
    return lambda text: json.loads(subprocess.check_output(["node", "-e", PARSE], input=text, cwd=cache, text=True))


def test_the_asyncapi_parser_accepts_the_document(out, parse):
    document = (out / "asyncapi.json").read_text()
    assert parse(document) == {"errors": [], "messages": len(EVENT_TYPES) + 4}
    assert parse(document.replace('"action": "send"', '"action": "shout"'))["errors"]
