"""What the partitions of one ledger process share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from counterfoil.clock import Clock
from counterfoil.dispatcher.dispatcher import Dispatcher
from counterfoil.keys import Keys
from counterfoil.ledger.cache import Cache
from counterfoil.ledger.keeper import Keeper
from counterfoil.log.port import Log
from counterfoil_events.ledger_events import LedgerCreated


@dataclass
class Site:
    name: str
    """New at each start, so that no process takes another's claims for its own."""
    authority: Keeper
    dispatcher: Dispatcher
    open_cache: Callable[[int], Cache]
    _tickets: "count[int]" = field(default_factory=count)

    def __post_init__(self) -> None:
        self.log: Log = self.authority.log
        self.ledger: LedgerCreated = self.authority.ledger
        self.keys: Keys = self.authority.keys
        self.clock: Clock = self.authority.clock

    def ticket(self) -> str:
        return f"{self.name}:{next(self._tickets)}"
