import csv
import json

from tests.support.ledgers import counterfoil


def test_an_auditor_reads_a_history_and_the_layers_as_they_stood(own_scene):
    scene, ledger, key = own_scene, own_scene.ledger, "=cmd|' /c calc'!A1"
    waiting = scene.agent.propose(scene.email(key))
    scene.lead.approve(waiting)
    now = scene.admin.evidence(waiting.id)
    ledger.stop()
    (ledger.data / "secret").unlink()

    def replay(*options):
        done = counterfoil(ledger, "replay", *ledger.where, *options)
        assert done.returncode == 0, done.stderr
        assert "Every transition was lawful" in done.stderr
        return done.stdout.splitlines()

    history = [json.loads(line)["type"] for line in replay("--action", key, "--format", "jsonl")]
    assert history == [f"action.{step}" for step in ("proposed", "held", "approved", "claimed", "settled")]
    [layers] = map(json.loads, replay("--layers", "--json"))
    assert all(layers[name] == now[name] for name in ("request", "confirmation", "reconciliation"))
    [then] = csv.DictReader(replay("--layers", "--format", "csv", "--until", waiting.updated_at.isoformat()))
    assert (then["key"], then["decision"], then["outcome"]) == (f"'{key}", "pending", "")
