import json

from prometheus_client.parser import text_string_to_metric_families

from counterfoil.demo.actor import Actor
from counterfoil.demo.process import until
from tests.support.ledgers import counterfoil, on_kafka, on_own_embedded, refused
from tests.support.topics import Topics, command

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def metrics(scene):
    families = text_string_to_metric_families(scene.ledger.http.get("/metrics").text)
    return {
        (each.name.removeprefix("counterfoil_"), *each.labels.values()): each.value
        for f in families
        for each in f.samples
    }


@on_own_embedded
def test_metrics_count_what_an_operator_must_look_at(own_scene):
    scene = own_scene
    scene.operation("lost", cut="after")
    scene.agent.propose(scene.credit("lost"))
    scene.agent.propose(scene.email("email"))
    with refused("twin_unresolved"):
        scene.agent.propose(scene.email("twin"))
    until(lambda: metrics(scene)["projector_lag_records", "request"] == 0)

    now = metrics(scene)
    assert [now[name,] for name in ("unknown_actions", "pending_approvals", "proposal_seconds_count")] == [1, 1, 3]
    assert (now["problems_total", "twin_unresolved"], now["oldest_unknown_seconds",] > 0) == (1, True)
    assert scene.agent.name not in scene.ledger.http.get("/metrics").text

    held = scene.in_flight(scene.credit("held", 7))
    scene.ledger.child.terminate()
    logged = until(lambda: [line for line in scene.ledger.output.read_text().splitlines() if "waiting for 1" in line])
    held.proceed()
    assert json.loads(logged[0])["level"] == "info"


def test_a_trace_reaches_the_target_and_the_outcome_and_a_malformed_one_fails_nothing(scene):
    for key, trace in ("traced", TRACE), ("garbled", "00-0-0-0"):
        scene.agent.request("POST", "/v1/actions", {"traceparent": trace}, json=scene.read(key))
    assert [scene.operation(key).calls[0].headers.get("traceparent") for key in ("traced", "garbled")] == [TRACE, None]

    def outcomes():
        page = scene.agent.get("/v1/outcomes", **place)
        place["after"] = page["cursor"]
        return page["items"]

    place = {}
    assert until(outcomes)[0]["traceparent"] == TRACE


@on_kafka
def test_a_published_trace_comes_back_on_the_outcomes_topic(scene):
    topics, read = Topics(scene.ledger), scene.operation("read")
    topics.publish(scene.agent, command(scene.agent, scene.read("read"), traceparent=TRACE))
    [outcome] = until(lambda: topics.published("action.outcome", action=read.id))
    assert outcome["traceparent"] == read.calls[0].headers["traceparent"] == TRACE


def test_the_secret_lets_an_admin_back_in(scene):
    lost = scene.add("forgetful", "person")
    token = counterfoil(scene.ledger, "admit", lost.name, *scene.ledger.where).stdout.strip()
    assert Actor(scene.ledger.http, lost.name, token).get("/v1/me")["roles"] == ["admin"]
    with refused("unauthenticated"):
        lost.get("/v1/me")
