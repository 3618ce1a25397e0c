import asyncio

import pytest

from counterfoil import AsyncClient, Client, LedgerError
from counterfoil.gateway.admission import PLACES, Admission
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import proposing
from tests.rules.world import World
from tests.support.ledgers import on_own_kafka, refused
from tests.support.topics import Topics, command


@on_own_kafka
def test_a_principal_at_its_limit_is_refused_by_every_way_in_and_starves_nobody(own_scene):
    scene, topics = own_scene, Topics(own_scene.ledger)
    scene.admin.post("/v1/grants", {"actor": scene.agent.name, "role": "own"})

    async def fill():
        async with AsyncClient(scene.ledger.url, scene.agent.token) as client:
            return await asyncio.gather(*(client.propose("own_pay", {"n": n}, key=str(n)) for n in range(2000)))

    first, *_ = asyncio.run(fill())
    with refused("limit_reached") as over_http:
        scene.agent.propose(scene.credit("more"))
    with (
        Client(scene.ledger.url, scene.agent.token) as client,
        pytest.raises(LedgerError, match="2000 actions running"),
    ):
        client.propose(**scene.credit("more"))
    topics.publish(scene.agent, published := command(scene.agent, scene.credit("more")))
    assert (over_http.value.problem["status"], topics.refusal(published)["code"]) == (429, "limit_reached")
    assert not scene.operation("more").calls

    assert scene.add("quiet-agent", "agent", "support").propose(scene.credit("credit")).outcome == "executed"
    scene.agent.do("cancel", first.id)
    assert scene.agent.propose(scene.credit("more")).outcome == "executed"


def test_past_the_limit_of_pending_actions_a_replay_still_answers(monkeypatch):
    monkeypatch.setattr(proposing, "LIMITS", [("pending", 1)])
    world = World()
    world.propose("mail")
    with pytest.raises(Refusal, match="limit_reached"):
        world.propose("mail", {"other": 1}, key="second")
    assert world.propose("mail").phase == "pending"


def test_a_flood_leaves_room_for_the_next_caller():
    def flood(caller, size):
        with pytest.raises(Refusal, match="overloaded"):
            for entered in range(PLACES):  # noqa: B007
                admission.enter(caller, size)
        return entered

    admission = Admission()
    assert [flood("noisy", 100), flood("large", 250_000), flood("quiet", 100)] == [2048, 256, 512]
