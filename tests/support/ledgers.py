"""Ledgers in front of the demo's shop, with a few tools that only tests need."""

import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

from counterfoil.demo.actor import Refused
from counterfoil.demo.operation import PATIENCE_SECONDS
from counterfoil.demo.process import COUNTERFOIL, LedgerProcess, until
from tests.support.programs import free_port

CREDITS = {
    "hasty_credit": {"timeout": '"2s"'},  # long enough for a loaded machine to send the call
    "brief_credit": {"approval_expiry": '"1s"'},
    "watched_credit": {"reconcile_after": '["100ms"]'},
    "unanswerable_credit": {"status": f'"GET http://127.0.0.1:{free_port()}/operations/{{id}}"'},
}
CREDIT = {
    "class": '"compensable"',
    "call": '"POST http://127.0.0.1:9000/credits"',
    "auto_approve": '"payload.amount <= 50"',
    "status": '"GET http://127.0.0.1:9000/operations/{id}"',
    "abortable": '"yes"',
    "cancel": '"POST http://127.0.0.1:9000/operations/{id}/cancel"',
    "compensation": '"withdraw_credit"',
    "settle_lag": '"5m"',
    "reconcile_after": "[]",
}
MORE_POLICY = f"[roles.trial]\ntools = {list(CREDITS)}\napproves = {list(CREDITS)}\n" + "".join(
    f"[tools.{name}]\n" + "".join(f"{setting} = {value}\n" for setting, value in (CREDIT | own).items())
    for name, own in CREDITS.items()
)


MORE_POLICY += """
[roles.own]
tools = ["own_pay", "own_hasty", "own_mail", "own_read", "own_refund"]
approves = ["own_pay", "own_hasty", "own_mail"]
undoes = ["own_pay"]

[tools.own_pay]  # these have no call, so their caller runs them
class = "compensable"
auto_approve = "true"
compensation = "own_refund"
abortable = "yes"

[tools.own_hasty]
class = "compensable"
auto_approve = "true"
compensation = "own_refund"
timeout = "1500ms"
settle_lag = "100ms"

[tools.own_refund]
class = "irreversible"

[tools.own_mail]
class = "irreversible"

[tools.own_read]
class = "read"
"""


def ledger_for(shop, folder, kafka=None):
    """Not started yet: enter it."""
    return LedgerProcess(folder, shop.policy(MORE_POLICY), kafka=kafka, port=free_port(), env={"SHOP_KEY": shop.key})


def counterfoil(ledger, *arguments):
    """Runs a command to its end, in the ledger's environment."""
    command = [*COUNTERFOIL, *map(str, arguments)]
    return subprocess.run(command, env=ledger.env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


@contextmanager
def serving(ledger, role):
    """One more service beside a ledger on Kafka. Yields an HTTP client for it, once it is ready."""

    def is_ready():
        assert service.poll() is None
        with suppress(httpx.TransportError):
            return http.get("/readyz").is_success

    port = free_port()
    with (
        subprocess.Popen([*COUNTERFOIL, "serve", role, *ledger.where, "--port", str(port)], env=ledger.env) as service,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=ledger.http.timeout, trust_env=False) as http,
    ):
        try:
            until(is_ready, f"the {role} to be ready")
            yield http
        finally:
            service.terminate()


def refused(code):
    return pytest.raises(Refused, match=f"^{code}: ")


def with_trial_role(scene):
    """Lets the scene's agent and lead use the tools above."""
    for actor in scene.agent, scene.lead:
        scene.admin.post("/v1/grants", {"actor": actor.name, "role": "trial"})
    return scene


def on_kafka(test):
    """Runs a test that takes `scene` on the shared Kafka ledger alone."""
    only = pytest.param("kafka", marks=pytest.mark.xdist_group("kafka"))
    return pytest.mark.parametrize("ledger", [only], indirect=True)(test)


on_own_kafka = pytest.mark.parametrize("own_scene", ["kafka"], indirect=True)
on_own_embedded = pytest.mark.parametrize("own_scene", ["embedded"], indirect=True)
