"""SSE and the WebSocket, through clients that are not ours."""

import json
import socket
from contextlib import contextmanager

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from tests.support.topics import Topics, command


@contextmanager
def events(scene, method, path, **options):
    headers = {"authorization": f"Bearer {scene.agent.token}", "accept": "text/event-stream"}
    with scene.ledger.http.stream(method, path, headers=headers, **options) as response:
        yield (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def web_socket(scene, **options):
    headers = {"authorization": f"Bearer {scene.agent.token}"}
    return connect(f"ws://127.0.0.1:{scene.ledger.port}/v1/socket", additional_headers=headers, proxy=None, **options)


def lines(connection):
    return (json.loads(line) for frame in connection for line in frame.splitlines())


def test_sse_follows_a_proposal_through_its_approval_to_its_end(scene):
    with events(scene, "POST", "/v1/actions", json=scene.email("email")) as updates:
        waiting = next(updates)
        scene.lead.do("approve", waiting["id"], digest=waiting["digest"])
        assert (waiting["status"], list(updates)[-1]["status"]) == ("pending", "settled")


def test_a_web_socket_carries_commands_and_updates(scene):
    waiting = scene.agent.propose(scene.email("email"))
    with web_socket(scene) as connection:
        told = lines(connection)
        connection.send(json.dumps({"id": 1, "op": "actions.get", "action": waiting.id, "stream": True}))
        assert next(told)["update"]["status"] == "pending"
        connection.send("not json\n" + json.dumps({"id": 2, "op": "actions.cancel", "action": waiting.id}))
        rest = [next(told) for _ in range(4)]
    assert rest[0]["problem"]["code"] == "malformed"
    assert {line["id"]: (line.get("update") or line["result"])["status"] for line in rest[1:3]} == {
        1: "withdrawn",
        2: "withdrawn",
    }
    assert rest[3] == {"id": 1, "result": None}


def test_a_withdrawn_token_ends_its_stream(scene):
    with events(scene, "POST", "/v1/actions", json=scene.email("email")) as updates:
        next(updates)
        scene.admin.post("/v1/token-withdrawals", {"actor": scene.agent.name})
        assert [update["code"] for update in updates] == ["unauthenticated"]


def test_a_reader_that_does_not_read_is_dropped_and_stalls_nobody(scene):
    large = scene.agent.propose(scene.email("email", "x" * 250_000))
    stalled = socket.create_connection(("127.0.0.1", scene.ledger.port))
    with web_socket(scene, sock=stalled, max_queue=1, max_size=None, compression=None) as connection:
        connection.send("\n".join(json.dumps({"id": n, "op": "actions.get", "action": large.id}) for n in range(400)))
        assert scene.agent.propose(scene.credit("credit")).outcome == "executed"
        with pytest.raises(ConnectionClosed):
            for _ in range(400):
                connection.recv(30)


def by_http(scene, credit):
    scene.in_flight(credit)
    scene.agent.do("cancel", scene.operation(credit["key"]).id)


def by_web_socket(scene, credit):
    operation = scene.in_flight(credit)
    with web_socket(scene) as connection:
        connection.send(json.dumps({"id": 1, "op": "actions.cancel", "action": operation.id}))
        connection.recv()


def by_kafka(scene, credit):
    scene.in_flight(credit)
    Topics(scene.ledger).publish(scene.agent, command(scene.agent, {"key": credit["key"]}, "action.cancel-requested"))


def by_dropping_sse(scene, credit):
    operation = scene.operation(credit["key"], hold="before")
    with events(scene, "POST", "/v1/actions?cancel_on_disconnect=true", json=credit):
        operation.wait_until_held()


def by_dropping_a_web_socket(scene, credit):
    operation = scene.operation(credit["key"], hold="before")
    with web_socket(scene) as connection:
        connection.send(
            json.dumps({"id": 1, "op": "actions.propose", "body": credit, "query": "cancel_on_disconnect=true"})
        )
        operation.wait_until_held()


@pytest.mark.parametrize("attempt", [1, 2])
def test_b8_every_way_of_cancelling_leaves_the_same_record(scene, attempt):
    ways = [by_http, by_web_socket, by_dropping_sse, by_dropping_a_web_socket, *[by_kafka] * bool(scene.ledger.kafka)]
    for amount, cancel in enumerate(ways):
        credit, operation = scene.credit(cancel.__name__, amount), scene.operation(cancel.__name__)
        if attempt == 2:
            operation.fail = Reply(429)
            assert scene.agent.propose(credit).status == "released"
            operation.fail = None
        cancel(scene, credit)
        until(lambda action=operation.id: scene.agent.look(action).cancel == "confirmed")

        layer = scene.agent.evidence(operation.id)["confirmation"]
        assert (layer["attempt"], layer["reading"], layer["requested_by"]) == (attempt, "aborted", scene.agent.name)
        assert layer["on_disconnect"] == ("dropping" in cancel.__name__)
        assert (len(operation.calls), len(operation.cancels), operation.effects) == (attempt, 1, [])


def test_a_web_socket_that_drops_after_the_answer_cancels_what_still_waits(scene):
    line = {"id": 1, "op": "actions.propose", "body": scene.email("email"), "query": "cancel_on_disconnect=true"}
    with web_socket(scene) as connection:
        connection.send(json.dumps(line))
        waiting = next(lines(connection))["result"]
        assert scene.agent.look(waiting["id"]).status == "pending"
    assert scene.agent.follow(waiting["id"]).code == "disconnected"
