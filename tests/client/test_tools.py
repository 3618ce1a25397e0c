"""A caller's own function runs only under a claim, and once."""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from uuid import UUID

import httpx
import pytest
from pydantic import BaseModel

from counterfoil import (
    AsyncClient,
    Client,
    NotExecuted,
    Pending,
    Refused,
    Unavailable,
    Unknown,
    current_action,
    stop_if_asked,
)
from counterfoil.demo.process import until
from tests.support.programs import free_port


@dataclass
class Line:
    price: Decimal


class Order(BaseModel):
    id: UUID
    due: date
    lines: list[Line]


def test_a_replay_gives_the_stored_value_as_its_annotation_says(agent):
    ran = []

    @agent.tool("own_pay", key="pay:{order.id}")
    def pay(order: Order, tags: frozenset[str] = frozenset("cab")) -> Order:
        ran.append(current_action().payload)
        return order

    order = Order(id=UUID(int=7), due=date(2030, 1, 2), lines=[Line(Decimal("1.10"))])
    assert pay(order) == pay(order=order) == order
    assert ran == [
        {"order": {"id": str(order.id), "due": "2030-01-02", "lines": [{"price": "1.10"}]}, "tags": list("abc")}
    ]


def test_two_workers_with_one_key_run_it_once_and_outlive_the_lease(scene, connect):
    ran = []

    def work(client):
        return client.govern("own_hasty", {}, lambda: ran.append(time.sleep(2)) or "the value", key="once")

    with ThreadPoolExecutor() as pool:
        values = list(pool.map(work, [connect(scene.agent), connect(scene.agent)]))
    assert (values, len(ran)) == (["the value"] * 2, 1)


def test_it_waits_for_a_person_and_runs_when_called_again(agent, lead):
    sent = []
    send = agent.tool("own_mail", key="mail")(lambda text: sent.append(text))
    with pytest.raises(Pending) as waiting:
        send("hello")
    assert (waiting.value.advice.startswith("Wait"), sent) == (True, [])
    assert lead.approve(lead.get(waiting.value.action.id)).status == "approved"
    send("hello")
    assert sent == ["hello"]


def test_a_rejected_call_raises_and_never_runs(agent, lead):
    send = agent.tool("own_mail", key="mail")(lambda: pytest.fail("it ran"))
    with pytest.raises(Pending) as waiting:
        send()
    lead.reject(waiting.value.action)
    with pytest.raises(NotExecuted, match="rejected"):
        send()


def test_only_an_error_that_is_listed_means_not_executed(agent):
    errors = [KeyError("declined"), OSError("a secret")]

    @agent.tool("own_pay", key="pay", no_effect=(KeyError,))
    def pay():
        raise errors.pop(0)

    with pytest.raises(KeyError):
        pay()
    for _ in range(2):
        with pytest.raises(Unknown) as unknown:
            pay()
    assert (unknown.value.action.attempt, unknown.value.action.detail) == (2, "the tool raised OSError")


@pytest.mark.parametrize("said", [True, False, None])
def test_after_a_kill_the_status_function_decides(scene, agent, said):
    worker = "import os, counterfoil; counterfoil.Client().govern('own_hasty', {}, lambda: os._exit(9), key='k')"
    env = {"COUNTERFOIL_URL": scene.ledger.url, "COUNTERFOIL_TOKEN": scene.agent.token}
    assert subprocess.run([sys.executable, "-c", worker], env=env).returncode == 9

    def call():
        try:
            return [agent.govern("own_hasty", {}, lambda: "ran again", key="k", status=lambda: said)]
        except Unknown:
            return said is None and ["unknown"]

    assert until(call) == [{True: None, False: "ran again", None: "unknown"}[said]]


@pytest.mark.parametrize(
    "bad", [object(), float("nan"), iter([1]), {"deep": [print]}, b"\xff"], ids=lambda bad: type(bad).__name__
)
def test_an_argument_that_is_not_json_fails_before_any_claim(agent, bad):
    with pytest.raises(Refused, match="the argument thing is not JSON"):
        agent.tool("own_pay", key="pay")(lambda thing: pytest.fail("it ran"))(bad)


@pytest.mark.parametrize(
    "value", [object(), "x" * 300_000, "x" * 2_000_000, 2**70], ids=["object", "big", "huge", "int"]
)
def test_a_value_that_cannot_be_stored_leaves_it_executed(agent, value):
    assert agent.govern("own_pay", {}, lambda: value, key="pay") is value
    assert agent.govern("own_pay", {}, lambda: pytest.fail("it ran again"), key="pay") is None


def test_with_no_ledger_the_function_does_not_run():
    with Client(f"http://127.0.0.1:{free_port()}", "token", patience=0.3) as client, pytest.raises(Unavailable):
        client.govern("own_pay", {}, lambda: pytest.fail("it ran"), key="pay")


def test_c7_two_calls_with_one_providers_id_share_nothing(agent):
    pay = agent.tool("own_pay", key="{call_id}:{amount}", ignore=("call_id",))(lambda call_id, amount: amount)
    assert [pay("call_0", 1), pay("call_0", 2)] == [1, 2]
    careless = agent.tool("own_pay", key="{call_id}")(lambda call_id, amount: amount)
    assert careless("call_0", 3) == 3
    with pytest.raises(Refused, match="fingerprint_mismatch"):
        careless("call_0", 4)


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_a_cancel_reaches_the_function_and_its_stop_is_an_abort(agent, lead, kind):
    """On its second attempt."""
    began = []
    with pytest.raises(KeyError):
        agent.govern("own_pay", {}, lambda: {}["declined"], key="pay", no_effect=KeyError)

    def plain():
        began.append(current_action().id)
        until(stop_if_asked)

    async def awaited():
        began.append(current_action().id)
        await asyncio.Future()

    pay = agent.tool("own_pay", key="pay")(plain if kind == "plain" else awaited)
    with ThreadPoolExecutor() as pool:
        paying = pool.submit(pay if kind == "plain" else lambda: asyncio.run(pay()))
        lead.cancel(until(lambda: began)[0])
        assert isinstance(paying.exception(), Unknown)
    evidence = until(lambda: (found := lead.evidence(began[0])).behind == [] and found)
    assert (evidence.confirmation.reading, evidence.reconciliation.outcome) == ("aborted", "unknown")


def test_a_caller_that_is_cancelled_leaves_it_unknown_and_on_the_record(scene, agent):
    async def main():
        async with AsyncClient(scene.ledger.url, scene.agent.token) as client:
            began = asyncio.Future()

            async def pay():
                began.set_result(current_action().id)
                await asyncio.Future()

            paying = asyncio.create_task(client.tool("own_pay", key="pay")(pay)())
            await began
            paying.cancel()
            await asyncio.wait([paying])
            return paying.cancelled(), await client.get(began.result())

    cancelled, action = asyncio.run(main())
    assert (cancelled, action.outcome, action.in_flight, action.cancel) == (True, "unknown", False, "unknown")


def test_a_compensation_waits_for_a_worker_whose_role_has_it(scene, agent, lead, connect):
    agent.govern("own_pay", {"amount": "1.50", "memo": "lunch"}, lambda: {"id": "charge-1"}, key=scene.account)
    [paid] = agent.actions(key=scene.account).items
    assert lead.undo(paid).status == "approved"

    worker, refunded = connect(scene.add("refunder", "service")), []

    @worker.tool("own_refund")
    def refund(amount: Decimal):
        refunded.append((amount, current_action().original["reference"]))

    for _ in range(2):
        worker.work(once=True)
    assert (refunded, agent.get(paid).revoke_window) == ([(Decimal("1.50"), "charge-1")], "corrected")


def test_only_the_proposer_may_claim_and_only_the_holder_report(scene, agent, lead):
    action = agent.propose("own_pay", key="pay")
    offer = {"holder": "a secret of one invocation", "attempt": 1}
    with pytest.raises(Exception, match="forbidden"):
        scene.lead.do("claim", action.id, **offer)
    assert scene.agent.do("claim", action.id, **offer).hold
    with pytest.raises(Exception, match="not_held"):
        scene.agent.post(f"/v1/actions/{action.id}/end", {"holder": "another invocation's", "outcome": "not_executed"})
    assert agent.get(action).outcome == "unknown"


def test_a_generator_is_never_taken_for_an_effect(agent):
    with pytest.raises(TypeError, match="generator"):
        agent.govern("own_pay", {}, lambda: (pytest.fail("it ran") for _ in "1"), key="pay")
    assert agent.propose("own_pay", key="pay").outcome == "unknown"


def test_an_async_function_under_the_blocking_client_may_use_that_client(agent):
    async def pay():
        return agent.get(current_action()).outcome

    assert agent.govern("own_pay", {}, pay, key="pay") == "unknown"


def test_an_offer_goes_with_the_worker_that_made_it(scene, agent):
    earlier = scene.operation("earlier", cut="after")
    scene.agent.propose(scene.credit("earlier", run="order"))
    action = agent.propose("own_pay", key="pay", run="order")
    offer = {"holder": "a secret of one invocation", "attempt": 1}
    with pytest.raises(httpx.ReadTimeout):
        scene.agent.request("POST", f"/v1/actions/{action.id}/claim", json=offer, timeout=0.3)
    agent.reconcile(earlier.id)
    assert agent.govern("own_pay", {}, lambda: "ran", key="pay", run="order") == "ran"


def test_the_status_function_gets_the_calls_own_arguments(agent):
    asked = []

    @agent.tool("own_pay", key="pay", status=lambda amount, to: asked.append((amount, to)))
    def pay(amount, to="a-1"):
        raise OSError

    for _ in range(2):
        with pytest.raises(Unknown):
            pay(20)
    assert asked == [(20, "a-1")]


@pytest.mark.parametrize(("option", "words"), [({"ignore": ["txt"]}, "txt"), ({"no_effect": ["KeyError"]}, "classes")])
def test_a_wrong_option_is_refused_before_any_call(agent, option, words):
    with pytest.raises(TypeError, match=words):
        agent.tool("own_pay", key="pay", **option)(lambda text: None)


def test_an_option_may_be_one_thing_or_a_list(agent):
    @agent.tool("own_pay", key="pay", ignore="secret", no_effect=[KeyError])
    def pay(amount, secret):
        raise KeyError(current_action().payload)

    with pytest.raises(KeyError, match=r"^{'amount': 20}$"):
        pay(20, "hunter2")


def test_govern_is_awaited_on_an_async_client(scene, agent):
    async def story():
        async with AsyncClient(scene.ledger.url, scene.agent.token) as client:
            return await client.govern("own_pay", {}, lambda: "the value", key="pay")

    assert asyncio.run(story()) == "the value"


def test_leaving_a_stream_of_outcomes_is_quiet(scene, agent, caplog):
    async def story():
        async with AsyncClient(scene.ledger.url, scene.agent.token) as client:
            async for event in client.outcomes():
                if event.data.key == "pay":
                    break
            return event.data.key

    agent.govern("own_pay", {}, lambda: None, key="pay")
    assert (asyncio.run(story()), caplog.messages) == ("pay", [])
