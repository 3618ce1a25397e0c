"""Ledgers in front of the demo's shop, with a few tools that only tests need."""

import subprocess

import pytest

from counterfoil.demo.actor import Refused
from counterfoil.demo.operation import PATIENCE_SECONDS
from counterfoil.demo.process import COUNTERFOIL, LedgerProcess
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


def ledger_for(shop, folder, kafka=None):
    """Not started yet: enter it."""
    return LedgerProcess(folder, shop.policy(MORE_POLICY), kafka=kafka, port=free_port(), env={"SHOP_KEY": shop.key})


def counterfoil(ledger, *arguments):
    """Runs a command to its end, in the ledger's environment."""
    command = [*COUNTERFOIL, *map(str, arguments)]
    return subprocess.run(command, env=ledger.env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def refused(code):
    return pytest.raises(Refused, match=f"^{code}: ")
