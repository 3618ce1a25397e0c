"""Lets aiokafka get past a record whose header has a name that is not UTF-8.

Kafka accepts one, and aiokafka raises on it each time it fetches that batch, which would stop the partition for good.
That record, and those after it in its sender's batch, are read as empty, so they are refused or void like any other.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka import ConsumerRecord
from aiokafka.consumer import fetcher


class PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self) -> Iterator[Any]:
        try:
            yield from super()._unpack_records()
        except UnicodeDecodeError:
            self.next_fetch_offset += 1
            yield ConsumerRecord(*self._tp, self.next_fetch_offset - 1, 0, 0, None, None, None, -1, -1, ())


def read_past_them() -> None:
    fetcher.PartitionRecords = PartitionRecords
