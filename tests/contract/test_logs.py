"""One contract for both logs: a batch counts only where its signed seal says that it sits."""

import asyncio
from secrets import token_hex

import pytest

from counterfoil.clock import Clock
from counterfoil.keys import Keys
from counterfoil.ledger.keeper import create_ledger
from counterfoil.log import seals, topics
from counterfoil.log.embedded import EmbeddedLog
from counterfoil.log.kafka import Cluster, KafkaLog

SECRET = "the ledger's secret"


class Partition:
    """Partition 1 of a ledger, from where it ended when the test began."""

    def __init__(self, run, log, ledger):
        self.run, self.log, self.ledger, self.start = run, log, ledger, run(log.end(1))

    def seal(self, *values, after=0, secret=SECRET, ledger=None, partition=1):
        key = Keys(secret, self.ledger.ledger).signing
        return seals.seal(key, ledger or self.ledger.ledger, partition, self.start + after, list(values))

    def append(self, batch):
        self.run(seals.append(self.log, 1, batch))

    def counted(self):
        return self.all(seals.Reader(self.ledger, 1, self.start).catch_up(self.log))

    def all(self, items):
        async def collect():
            return [item async for item in items]

        return self.run(collect())


@pytest.fixture(
    scope="module", params=[pytest.param(log, marks=pytest.mark.xdist_group(log)) for log in ("embedded", "kafka")]
)
def opened(request, tmp_path_factory):
    async def open_log():
        if request.param == "embedded":
            return EmbeddedLog(tmp_path_factory.mktemp("log") / "log.db")
        cluster = Cluster(request.getfixturevalue("kafka"), f"contract-{token_hex(4)}")
        await topics.prepare(cluster, create_with=1)
        return KafkaLog(cluster)

    with asyncio.Runner() as runner:
        log = runner.run(open_log())
        yield runner.run, log, runner.run(create_ledger(log, SECRET, 2, Clock()))
        runner.run(log.close())


@pytest.fixture
def partition(opened):
    return Partition(*opened)


def test_batches_read_back_as_they_were_appended(partition):
    batches = [partition.seal(b"a", "é".encode(), b"c" * 2**21), partition.seal(b"d", after=3)]
    for batch in batches:
        partition.append(batch)
    assert partition.counted() == batches
    assert partition.run(partition.log.end(1)) == partition.start + 4


def test_a_read_may_begin_and_end_inside_a_batch(partition):
    partition.append(partition.seal(b"a", b"b", b"c"))
    chunks = partition.all(partition.log.read(1, partition.start + 1, partition.start + 2))
    assert [record for chunk in chunks for record in chunk] == [(partition.start + 1, b"b", None)]


@pytest.mark.parametrize(("values", "after"), [([b"rival"], 0), ([b"first"], 0), ([b"early"], 5)])
def test_a_batch_at_the_wrong_offset_is_void_and_the_next_counts(partition, values, after):
    first, following = partition.seal(b"first"), partition.seal(b"next", after=2)
    partition.append(first)
    with pytest.raises(seals.Void):
        partition.append(partition.seal(*values, after=after))
    partition.append(following)
    assert partition.counted() == [first, following]


NOT_OURS = {
    "unsigned": lambda partition: partition.seal(b"x")._replace(seal=b""),
    "not-a-seal": lambda partition: partition.seal(b"x")._replace(seal=b"\xff:?"),
    "altered": lambda partition: partition.seal(b"x")._replace(values=[b"y"]),
    "another-key": lambda partition: partition.seal(b"x", secret="another secret"),
    "another-ledger": lambda partition: partition.seal(b"x", ledger="another"),
    "another-partition": lambda partition: partition.seal(b"x", partition=0),
}


@pytest.mark.parametrize("kind", NOT_OURS)
def test_a_record_that_is_not_ours_is_void_even_at_the_right_offset(partition, kind):
    partition.append(NOT_OURS[kind](partition))
    partition.append(ours := partition.seal(b"a", b"b", after=1))
    assert partition.counted() == [ours]


def test_of_writers_who_race_for_one_offset_one_counts_and_knows_it(partition):
    batches = [partition.seal(b"%d" % number, b"more") for number in range(8)]

    async def race():
        return await asyncio.gather(*(seals.append(partition.log, 1, each) for each in batches), return_exceptions=True)

    [winner] = [batch for batch, error in zip(batches, partition.run(race()), strict=True) if error is None]
    assert partition.counted() == [winner]


def test_a_second_founder_goes_on_with_the_first_ones_record(partition):
    assert partition.run(create_ledger(partition.log, SECRET, 2, Clock())) == partition.ledger
