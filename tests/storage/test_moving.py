"""From the embedded log to Kafka."""

import asyncio
import shutil
from secrets import token_hex

import pytest

from counterfoil import moving
from counterfoil.demo.scene import Scene
from counterfoil.errors import SetupError
from counterfoil.folder import Folder
from counterfoil.log.embedded import EmbeddedLog
from counterfoil.log.kafka import Cluster
from counterfoil.log.port import LogUnavailable
from counterfoil.running.opening import opened
from tests.support.ledgers import counterfoil, ledger_for

pytestmark = pytest.mark.xdist_group("storage")


async def append(path, partition, *values):
    """A batch that does not count."""
    log = EmbeddedLog(path / "log.db")
    await log.append(partition, list(values), b"0:1:00")
    await log.close()


async def records(path, cluster=None, create_with=None):
    async with opened(Folder(path), cluster, create_with=create_with) as place:
        log, numbers = place.log, range(place.ledger.partitions)
        return [[each async for some in log.read(n, 0, await log.end(n)) for each in some] for n in numbers]


def interrupted(path, cluster, after):
    """The last batch reaches Kafka, and its answer is lost."""
    send, sent = moving.ExactProducer.send, []

    async def failing(*arguments):
        sent.append(await send(*arguments))
        if len(sent) == after:
            raise LogUnavailable("the line was cut")
        return sent[-1]

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SetupError, match="not finished"):
        patch.setattr(moving.ExactProducer, "send", failing)
        patch.setattr(moving, "SEND_BYTES", 1000)
        asyncio.run(moving.move(Folder(path), cluster))


def test_a_move_that_is_interrupted_and_run_again_keeps_keys_layers_and_checkpoints(shop, kafka, tmp_path):
    ledger = ledger_for(shop, tmp_path)
    data, cluster = ledger.data, Cluster(kafka, ledger.prefix)
    move = ["move", "--data", data, "--kafka", kafka, "--prefix", ledger.prefix]
    with ledger:
        scene = Scene(ledger, shop)
        proposals = [scene.credit(f"credit {amount}", amount) for amount in range(1, 9)]
        actions = [scene.agent.propose(proposal).id for proposal in proposals]
        layers = [scene.admin.evidence(action) for action in actions]
        (tmp_path / "old").write_text("\n".join(scene.admin.get("/v1/checkpoints")["checkpoints"]))
        assert "in use by a ledger" in counterfoil(ledger, *move).stderr
        ledger.stop()
        asyncio.run(append(data, 4, b"void", b"records"))
        before = asyncio.run(records(data))

        interrupted(data, cluster, after=2)
        shutil.copytree(data, tmp_path / "copy")
        for folder in data, tmp_path / "copy":
            with pytest.raises(SetupError, match="is sealed"):
                asyncio.run(records(folder, create_with=4))
        with pytest.raises(SetupError, match="Finish `counterfoil move`"):
            asyncio.run(records(tmp_path / "fresh", cluster, create_with=4))

        assert f"Moved {sum(map(len, before))} records" in counterfoil(ledger, *move).stdout
        assert asyncio.run(records(data, cluster)) == before

        for derived in "cache", "layers":
            shutil.rmtree(data / derived)
        ledger.kafka = kafka
        ledger.start()
        again = [scene.agent.propose(proposal) for proposal in proposals]
        assert [(each.id, each.replayed) for each in again] == [(action, True) for action in actions]
        assert [scene.admin.evidence(action) for action in actions] == layers
        assert scene.agent.propose(scene.credit("new", 9)).outcome == "executed"
        since = ["--since", tmp_path / "old", "--key", data / "checkpoint.pub", "--data", data]
        assert "The log has only grown" in counterfoil(ledger, "checkpoint", *since).stderr


def test_a_log_goes_to_one_empty_kafka_only(kafka, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    taken, abandoned, chosen = (Cluster(kafka, token_hex(4)) for _ in range(3))
    asyncio.run(records(theirs, taken, create_with=1))
    asyncio.run(records(ours, create_with=1))

    with pytest.raises(SetupError, match="not this log's"):
        asyncio.run(moving.move(Folder(ours), taken))
    asyncio.run(append(ours, 1, b"that refusal sealed nothing", *[b"x" * 2**20] * 6))  # more than one batch holds

    interrupted(ours, abandoned, after=1)
    assert [asyncio.run(moving.move(Folder(ours), chosen)) for _ in range(2)] == [8, 8]
    with pytest.raises(SetupError, match="A second copy"):
        asyncio.run(moving.move(Folder(ours), abandoned))
    shutil.copy(ours / "log.db", Folder(tmp_path / "alone").path)
    with pytest.raises(SetupError, match="is sealed"):
        asyncio.run(records(tmp_path / "alone", create_with=1))
