import re

import pytest

from counterfoil.demo.operation import Reply
from counterfoil.reporting.inert import inert
from counterfoil.reporting.layout import show
from counterfoil.reporting.show_evidence import three_layers

pytestmark = pytest.mark.xdist_group("cli")

HOSTILE = "[red]markup[/red][/] :smile: \x1b[2J\x1b]0;title\x07 \x9b31m \u202egnp.exe\r\n"
SHOWN = r"[red]markup[/red][/] :smile: \u001b[2J\u001b]0;title\u0007 \u009b31m \u202egnp.exe\r\n"
OWN_STYLES = re.compile(r"\x1b\[[0-9;]*m")


def test_the_layers_stand_side_by_side_or_stacked_when_narrow(cli, scene):
    action = scene.agent.propose(scene.credit("credit"))
    limits = ["Does not prove that it ran", "that nothing landed", "that it was allowed"]
    for columns, lines in ((140, 1), (80, 3)):
        shown = cli("evidence", action.id, COLUMNS=str(columns)).stdout.splitlines()
        assert len({next(line for line in shown if limit in line) for limit in limits}) == lines
        assert max(map(len, shown)) <= columns


def test_c16_a_payload_is_shown_whole_and_inert(cli, scene):
    long = "".join(f"{number:05}" for number in range(4000))
    waiting = scene.agent.propose(scene.email("[bold]\u202ekey", HOSTILE + long))
    for done in (
        cli("approve", waiting.id, by=scene.lead, exits=4, FORCE_COLOR="1", TERM="xterm"),
        cli("evidence", waiting.id, COLUMNS="80"),
    ):
        shown = OWN_STYLES.sub("", done.stdout + done.stderr)
        assert shown.replace("\n", "").isprintable()
        assert r"[bold]\u202ekey" in shown
        assert "".join(SHOWN.split()) + long in "".join(shown.split())


def test_a_receipt_and_an_error_are_inert(cli, scene):
    credit = scene.operation("credit", reply=Reply(200, {"note": HOSTILE}))
    scene.agent.propose(scene.credit("credit"))
    assert SHOWN in cli("reconcile", credit.id).stdout
    assert r'key "[/]\u202e"' in cli("evidence", "[/]\u202e", exits=1).stderr


def test_what_draws_nothing_is_spelt_out_and_other_scripts_are_kept():
    assert inert("a\u200b\ufe0f\U000e0041\u3164\u2028") == r"a\u200b\ufe0f\udb40\udc41\u3164\u2028"
    assert inert("Zoë שלום 你好") == "Zoë שלום 你好"


def test_a_conflict_comes_first_and_a_layer_that_is_behind_says_so(scene, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    evidence = scene.admin.evidence(scene.agent.propose(scene.credit("credit")).id)
    evidence["reconciliation"]["conflict"] = "it said no, and then the reply came"
    show(three_layers(evidence | {"behind": ["request", "confirmation"], "confirmation": {"behind": True}}))
    shown = capsys.readouterr().out
    assert "it said no, and then the reply came" in shown.splitlines()[1]
    assert "has not caught up" in shown and "has not reached this action" in shown
    assert "nobody asked" not in shown
    show(three_layers(evidence | {"behind": ["confirmation"]}))
    assert "not known yet" in capsys.readouterr().out
