"""The notary: a projector that hashes every event that counts. It holds no secret; the gateway signs."""

from counterfoil.log import seals
from counterfoil.log.port import Log
from counterfoil.projector.projector import Projector
from counterfoil_events.ledger_events import LedgerCreated
from counterfoil_projections.notary import NotaryTables
from counterfoil_projections.tables import Position


class Notary(Projector):
    def __init__(self, tables: NotaryTables, ledger: LedgerCreated, log: Log) -> None:
        super().__init__(tables, ledger, log)
        self._trees, self.partitions = tables, range(ledger.partitions)

    async def absorb(
        self, batches: dict[int, list[seals.Batch]], was: dict[int, Position], now: dict[int, Position]
    ) -> None:
        leaves = {
            number: [leaf for batch in some for leaf in enumerate(batch.values, batch.offset)]
            for number, some in batches.items()
            if some
        }
        await self._trees.run(self._trees.grow, self._ledger.ledger, leaves, was, now)
