import pytest

from counterfoil.demo.process import until
from counterfoil.demo.scene import Scene
from tests.support.ledgers import serving


@pytest.mark.xdist_group("kafka")
def test_a_gateway_without_a_ledger_says_that_it_cannot_read_the_record(kafka_ledger, shop):
    scene = Scene(kafka_ledger, shop)
    asked = scene.agent.propose(scene.update("write", classification="irreversible"))
    with serving(kafka_ledger, "gateway") as http:
        http.post("/console/sign-in", json={"token": scene.lead.token}, headers={"sec-fetch-site": "same-origin"})
        page = http.get(f"/console/actions/{asked.id}").raise_for_status().text
        assert f"PUT {shop.url}/accounts/{scene.account}" in page
        assert "only a process that runs the ledger" in page
        until(lambda: "Held for a person" in http.get(f"/console/actions/{asked.id}").text)
