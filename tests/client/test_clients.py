import asyncio
import subprocess
import sys

import psutil
import pytest

from counterfoil import AsyncClient, Client, Refused
from counterfoil.demo.operation import Reply
from tests.support.proxy import losing_once


def test_the_operations_of_an_actions_life(scene, agent, lead):
    credit = scene.operation("credit", cut="after")
    waiting = agent.propose("issue_credit", {"account": scene.account, "amount": 80}, key="credit", run=scene.account)
    assert lead.approve(waiting).outcome == "unknown"
    assert agent.reconcile(waiting).outcome == agent.wait(waiting.id).outcome == "executed"
    assert agent.run(scene.account).status == "done"
    assert lead.undo(waiting).compensates == credit.id
    assert agent.evidence(waiting).request.approver == scene.lead.name
    assert str(credit) == "1 call, 1 effect, 1 query"


def test_a_refusal_carries_its_code_and_advice(scene, agent):
    with pytest.raises(Refused) as refused:
        agent.propose("no_such_tool", key="k")
    assert (refused.value.code, refused.value.advice[:5], refused.value.action.status) == (
        "tool_unknown",
        "Stop:",
        "refused",
    )
    with Client(scene.ledger.url, "cf_wrong") as stranger, pytest.raises(Refused, match="unauthenticated"):
        stranger.tools()


def test_a_command_that_is_sent_again_starts_no_new_attempt(scene):
    credit = scene.operation("credit", fail=Reply(429))
    with (
        losing_once(scene.ledger.port, b"released") as port,
        Client(f"http://127.0.0.1:{port}", scene.agent.token) as agent,
    ):
        action = agent.propose(**scene.credit("credit"))
    assert (action.status, action.attempt, len(credit.calls)) == ("released", 1, 1)


def test_a_claim_whose_answer_is_lost_still_runs_once(scene, agent):
    ran = []
    with (
        losing_once(scene.ledger.port, b"held:") as port,
        Client(f"http://127.0.0.1:{port}", scene.agent.token) as client,
    ):
        client.govern("own_pay", {}, lambda: ran.append(1), key="pay")
    assert ran == [1]


def test_concurrent_calls_share_one_connection_and_a_bad_one_spoils_no_other(scene):
    def ports():
        ours = psutil.Process().net_connections()
        return {each.laddr.port for each in ours if each.raddr and each.raddr.port == scene.ledger.port}

    async def main():
        async with AsyncClient(scene.ledger.url, token) as client:
            calls = [client.propose(**scene.read(f"read-{n}")) for n in range(20)]
            calls.insert(10, client.propose("read_account", {"n": 2**60}, key="bad"))
            answers = await asyncio.gather(*calls, return_exceptions=True)
            return answers, len(ports() - before)

    token, before = scene.agent.token, ports()
    answers, connections = asyncio.run(main())
    assert "payload.n is an integer beyond 2^53" in answers.pop(10).detail
    assert ([answer.key for answer in answers], connections) == ([f"read-{n}" for n in range(20)], 1)


def test_importing_the_clients_loads_no_server_code():
    code = "import sys; from counterfoil import AsyncClient, Client; print(*{m.partition('.')[0] for m in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "websockets" in loaded
    assert loaded.isdisjoint({"aiokafka", "faststream", "eventsourcing", "starlette", "uvicorn", "cel", "sqlite3"})


def test_a_client_never_finds_the_local_ledger_and_its_admins_token(embedded_ledger, monkeypatch):
    monkeypatch.setenv("COUNTERFOIL_DATA", str(embedded_ledger.data))
    monkeypatch.delenv("COUNTERFOIL_URL", raising=False)
    with pytest.raises(ValueError, match="COUNTERFOIL_URL"):
        Client()
