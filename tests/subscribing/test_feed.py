"""The outcomes projector on a simulated log, where a test decides how its records arrive."""

import asyncio
import json
from unittest.mock import patch

import pytest

from counterfoil.log import seals
from counterfoil.projector.projector import Projector
from counterfoil_projections.folding import open_tables
from tests.simulation.world import QuickKey, World


class Recorded:
    def __init__(self, world):
        self.ledger = world.ledger
        self.records = {part: list(world.kafka.events(part)) for part in range(1, world.ledger.partitions)}

    async def end(self, part):
        return len(self.records[part])

    async def read(self, part, start, end):
        yield self.records[part][start:end]


@pytest.fixture
def log():
    with patch.object(seals, "Ed25519PublicKey", QuickKey):
        yield Recorded(World(3).run())


@pytest.fixture
def tables():
    tables = open_tables("outcomes", ":memory:")
    yield tables
    tables.close()


def project(tables, log):
    """The ids that it publishes."""
    sent = []

    async def publish(notices):
        sent.extend(json.loads(value)["id"] for _, value in notices)

    asyncio.run(Projector(tables, log.ledger, log, publish).catch_up())
    return sent


def test_a_reader_misses_nothing_though_batches_arrive_in_pieces(log, tables):
    ends = {part: len(records) for part, records in log.records.items()}

    async def read_after_each_record():
        projector, place, ids = Projector(tables, log.ledger, log), dict.fromkeys(ends, 0), []
        await projector.resume()
        for part, records in log.records.items():
            for record in records:
                await projector.take({part: [record]})
                rows, place = tables.read(place, ends, "TRUE", [])
                ids += [json.loads(event)["id"] for *_, event in rows]
        return ids

    assert asyncio.run(read_after_each_record()) == project(open_tables("outcomes", ":memory:"), log) != []


def test_a_rebuild_publishes_only_what_was_never_published(log, tables):
    everything, whole = project(open_tables("outcomes", ":memory:"), log), log.records
    log.records = {part: records[: len(records) // 2] for part, records in whole.items()}
    early = project(tables, log)
    tables.clear()
    log.records = whole
    late = project(tables, log)

    assert early and late
    assert sorted(early + late) == sorted(everything)


def test_a_log_that_came_back_shorter_silences_nothing(log, tables):
    everything, whole = project(tables, log), log.records
    log.records = {part: [] for part in whole}
    project(tables, log)
    log.records = whole
    assert project(tables, log) == everything
