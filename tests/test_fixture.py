import subprocess
import sys

import httpx
import pytest

from counterfoil import Pending, Refused
from counterfoil.testing import ThrowawayLedger
from counterfoil_events.refusals import Refusal
from tests.support.programs import free_port

POLICY = """
roles.support.tools = ["send"]
roles.lead.approves = ["send"]
tools.send.class = "irreversible"
"""


def test_the_plugin_loads_nothing_until_it_is_used():
    code = "import sys, pytest; old = set(sys.modules); import counterfoil.testing; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert ours == {"counterfoil", "counterfoil.testing"}


def test_a_ledger_has_the_users_policy_and_none_of_a_real_ledgers_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("COUNTERFOIL_KAFKA", f"127.0.0.1:{free_port()}")
    (policy := tmp_path / "counterfoil.toml").write_text(POLICY)
    with ThrowawayLedger(policy) as ledger:
        agent = ledger.client("support")
        with pytest.raises(Refused, match="not_granted"):
            ledger.client().propose("send", key="a")
        with pytest.raises(LookupError, match="0 actions"):
            ledger.approve()
        with pytest.raises(Pending) as pending:
            agent.govern("send", {}, lambda: "sent", key="a")
        ledger.approve(pending.value)
        assert agent.govern("send", {}, lambda: "sent", key="a") == "sent"
    with pytest.raises(httpx.ConnectError):
        httpx.get(ledger.url, trust_env=False)


def test_a_bad_policy_says_why(counterfoil_ledger):
    with pytest.raises(Refusal, match="there is no tool sned"):
        counterfoil_ledger(POLICY.replace('["send"]', '["sned"]'))
