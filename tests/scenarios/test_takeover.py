"""Another ledger takes over from one that is frozen."""

import signal

from counterfoil.demo.actor import Actor
from counterfoil.demo.process import until
from tests.support.ledgers import ledger_for, on_own_kafka
from tests.support.topics import Topics, command


@on_own_kafka
def test_c3_a_frozen_ledger_that_wakes_and_commands_that_come_again_repeat_nothing(own_scene, tmp_path):
    scene, first, topics = own_scene, own_scene.ledger, Topics(own_scene.ledger)
    credit = scene.operation("credit", hold="after")
    topics.publish(scene.agent, command(scene.agent, scene.credit("credit")))
    credit.wait_until_held()

    second = ledger_for(scene.shop, tmp_path / "second", first.kafka)
    second.prefix, second.env["COUNTERFOIL_SECRET"] = first.prefix, (first.data / "secret").read_text().strip()
    first.child.send_signal(signal.SIGSTOP)
    with second:
        agent = Actor(second.http, scene.agent.name, scene.agent.token)
        assert "sender died" in agent.follow(credit.id, to="rest").detail
        first.child.send_signal(signal.SIGCONT)
        credit.proceed()
        settled = agent.follow(credit.id)
        assert settled.outcome == "executed"
        settled = until(lambda: not (action := agent.look(credit.id)).in_flight and action)

        for record in topics.records("commands"):
            topics.send(record.value(), record.headers(), partition=record.partition())
        for partition in range(4):  # each is read in order, so these show that the copies have been
            topics.publish(agent, last := command(agent, {}), partition=partition)
            topics.refusal(last)
        assert agent.look(credit.id) == settled
    assert (len(credit.calls), len(credit.effects)) == (1, 1)
