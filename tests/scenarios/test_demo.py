"""The demo, as a newcomer runs it."""

import json
import subprocess
from pathlib import Path

import httpx
import pytest
import typer

from counterfoil.cli.demo import demo
from counterfoil.demo import show
from counterfoil.demo.process import COUNTERFOIL
from counterfoil.demo.recovery import a_reversible_write_runs_alone
from counterfoil.demo.shop import Shop

ROWS = [f"A{number}" for number in range(1, 10)] + [f"B{number}" for number in range(1, 5)]


def test_the_demo_tells_every_row_on_kafka(kafka):
    run = subprocess.run([*COUNTERFOIL, "demo", "--kafka", kafka], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, ""), run.stdout
    assert [line.split()[1] for line in run.stdout.splitlines() if line.startswith("ok ")] == ROWS


def test_a_demo_that_is_kept_can_be_tried_by_hand_and_leaves_nothing_behind():
    with subprocess.Popen([*COUNTERFOIL, "demo", "--keep", "--json"], stdout=subprocess.PIPE) as run:
        try:
            report = json.loads(run.stdout.readline())
            agent = {"authorization": f"Bearer {report['tokens']['agent']}"}
            proposal = {"key": "mine", "tool": "issue_credit", "payload": {"account": "acct-1", "amount": 7}}
            httpx.post(f"{report['url']}/v1/actions", json=proposal, headers=agent, timeout=60, trust_env=False)
            effects = httpx.get(f"{report['shop']}/effects", timeout=60, trust_env=False).json()
        finally:
            run.terminate()

    assert [row["row"] for row in report["rows"] if row["ok"]] == ROWS
    assert effects[-1]["body"] == proposal["payload"]
    assert (run.returncode, Path(report["folder"]).exists()) == (0, False)


def test_the_demo_fails_when_the_shop_sees_an_effect_twice(monkeypatch, capsys):
    def apply_twice(shop, operation, request, apply=Shop._apply):
        reply = apply(shop, operation, request)
        operation.effects *= 2
        return reply

    monkeypatch.setattr(Shop, "_apply", apply_twice)
    monkeypatch.setattr(show, "CHAPTERS", {"One write": [a_reversible_write_runs_alone]})
    monkeypatch.setattr(show.signal, "signal", lambda *_: None)
    with pytest.raises(typer.Exit) as ended:
        demo()
    assert ended.value.exit_code == 1
    assert "1 call, 2 effects" in capsys.readouterr().out
