"""Outcomes over HTTP: who sees which, and that a reader who comes back misses none."""

import asyncio
import json
import shutil
import subprocess
import sys
from contextlib import aclosing, contextmanager
from itertools import islice

import pytest

from counterfoil import AsyncClient, Client, Refused, Unavailable
from counterfoil.demo.process import until
from tests.support.ledgers import counterfoil, on_kafka, refused
from tests.support.programs import free_port
from tests.support.topics import Topics, command


def now(scene):
    return scene.admin.get("/v1/outcomes", after="now")["cursor"]


def read(actor, after=""):
    """All that it may see so far."""
    events = []

    def caught_up():
        nonlocal after
        page = actor.get("/v1/outcomes", after=after)
        events.extend(page["items"])
        after = page["cursor"]
        return not page["behind"]

    until(caught_up)
    return events


@contextmanager
def stream(actor, headers=(), **query):
    """Each message as its fields."""

    def messages(fields):
        for line in response.iter_lines():
            if line:
                fields.update([line.split(": ", 1)])
            else:
                yield fields | {"data": json.loads(fields["data"])}
                fields.clear()

    headers = {"authorization": f"Bearer {actor.token}", "accept": "text/event-stream", **dict(headers)}
    with actor.http.stream("GET", "/v1/outcomes", params=query, headers=headers) as response:
        yield messages({})


def test_a_stream_starts_from_now_and_last_event_id_overrides_that(scene):
    scene.agent.propose(scene.read("before"))
    with stream(scene.agent, after="now") as messages:
        mark = next(messages)
        scene.agent.propose(scene.read("live"))
        live = next(message for message in messages if "event" not in message)
    scene.agent.propose(scene.read("missed"))
    with stream(scene.agent, {"last-event-id": live["id"]}, after="now") as messages:
        missed = next(message for message in messages if "event" not in message)

    assert (mark["event"], mark["id"]) == ("mark", mark["data"]["cursor"])
    assert [message["data"]["data"]["key"] for message in (live, missed)] == ["live", "missed"]


def test_each_sees_only_what_it_may(scene):
    start = now(scene)
    credit, email = scene.agent.propose(scene.credit("credit")).id, scene.agent.propose(scene.email("email")).id
    scene.agent.propose(scene.read("read"))

    def keys(actor):
        return {each["data"]["key"] for each in read(actor, start) if each["data"]["principal"] == scene.agent.name}

    for actor in scene.agent, scene.admin, *(scene.add(role, "service", role) for role in ("subscriber", "auditor")):
        assert keys(actor) == {"credit", "email", "read"}
    assert keys(scene.add("stranger", "agent", "support")) == set()
    assert keys(scene.lead) == {scene.lead.look(action).key for action in (credit, email)}


@on_kafka
def test_a_refusal_is_shown_to_its_sender_and_not_to_one_whose_name_was_borrowed(scene):
    start, topics = now(scene), Topics(scene.ledger)
    own, forged = command(scene.agent, {"key": "no tool"}), command(scene.agent, scene.read("forged"))
    topics.publish(scene.agent, own)
    topics.publish(scene.add("stranger", "agent"), forged)
    for event in own, forged:
        topics.refusal(event)

    assert [event["data"]["id"] for event in read(scene.agent, start)] == [own["id"]]
    assert {own["id"], forged["id"]} <= {event["data"].get("id") for event in read(scene.admin, start)}


@pytest.mark.parametrize(
    ("path", "more", "code"),
    [("/v1/revocations", {"role": "subscriber"}, "forbidden"), ("/v1/token-withdrawals", {}, "unauthenticated")],
)
def test_a_withdrawal_ends_the_stream_before_the_next_outcome(scene, path, more, code):
    service = scene.add("billing", "service", "subscriber")
    events = Client(scene.ledger.url, service.token).outcomes(after=now(scene))
    before = scene.agent.propose(scene.read("before"))
    assert any(event.subject == before.id for event in events)
    scene.admin.post(path, {"actor": service.name} | more)
    after = scene.agent.propose(scene.read("after"))

    with pytest.raises(Refused, match=f"^{code}"):
        any(event.subject == after.id for event in events)


def test_a_cursor_that_the_ledger_never_gave_is_refused(scene):
    ledger, _, offsets = now(scene).partition("-")
    for cursor in "yesterday", f"{'0' * 16}-{offsets}", f"{ledger}-{offsets}-0", f"{ledger}-{10**9}{offsets}":
        with refused("invalid"):
            scene.agent.get("/v1/outcomes", after=cursor)


def test_the_async_client_reads_any_key(scene):
    key = "line\u2028separator \x85 é"

    async def first():
        async with AsyncClient(scene.ledger.url, scene.agent.token) as client, aclosing(client.outcomes()) as events:
            return await anext(events)

    scene.agent.propose(scene.read(key))
    assert asyncio.run(first()).data.key == key


def test_a_client_gives_up_after_its_patience():
    with pytest.raises(Unavailable, match="no ledger answers"):
        next(Client(f"http://127.0.0.1:{free_port()}", "cf_token", patience=0).outcomes())


def test_a_client_goes_on_through_a_restart_and_a_cursor_through_rebuilds(own_scene):
    scene, ledger = own_scene, own_scene.ledger
    events = Client(ledger.url, scene.agent.token, patience=60).outcomes()
    for number in range(5):
        scene.agent.propose(scene.read(f"before {number}"))
    seen, before = list(islice(events, 5)), read(scene.agent)
    published = ledger.kafka and len(Topics(ledger).records("outcomes"))

    assert counterfoil(ledger, "rebuild", "outcomes", *ledger.where).returncode == 0
    assert read(scene.agent) == before
    scene.agent.propose(scene.read("rebuilt"))
    assert next(events).data.key == "rebuilt"
    assert not ledger.kafka or len(Topics(ledger).records("outcomes")) == published + 1

    ledger.stop()
    shutil.rmtree(ledger.data / "layers")
    ledger.start()
    scene.agent.propose(scene.read("restarted"))
    assert next(events).data.key == "restarted"
    assert {event["data"]["key"] for event in read(scene.agent, seen[-1].cursor)} == {"rebuilt", "restarted"}


def test_the_model_and_the_client_load_no_server_code():
    code = "import sys; from counterfoil import OutcomeEvent, Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded.isdisjoint({"httpx", "aiokafka", "starlette", "sqlite3", "eventsourcing", "counterfoil.gateway"})
