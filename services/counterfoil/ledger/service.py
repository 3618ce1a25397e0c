"""The ledger service: its partitions, and how it starts and stops."""

import asyncio
from collections.abc import Iterable

from counterfoil.ledger.partition import Partition
from counterfoil.ledger.router import Router
from counterfoil.ledger.site import Site

LEAVE_SECONDS = 3  # to record an orderly handover; after that the next owner treats us as dead


class Ledger:
    def __init__(self, site: Site, router: Router) -> None:
        self.dispatcher = site.dispatcher
        self.partitions = router.local = {n: Partition(site, n, router.report) for n in router.numbers}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for partition in self.partitions.values():
                tasks.create_task(partition.run())

    def assign(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.partitions[number].assign()

    async def revoke(self) -> None:
        leaving = [asyncio.create_task(partition.revoke()) for partition in self.partitions.values()]
        await asyncio.wait(leaving, timeout=LEAVE_SECONDS)

    def stop_claiming(self) -> None:
        for partition in self.partitions.values():
            partition.stop_claiming()

    @property
    def ready(self) -> bool:
        return all(partition.serving for partition in self.partitions.values() if partition.assigned)
