"""Turns proposals away when more are waiting here than can be served. Cancels and decisions always get in."""

from collections import Counter

from counterfoil_events.refusals import Refusal

PLACES = 4096
BYTES_PER_PLACE = 64 * 1024


class Admission:
    def __init__(self) -> None:
        self._held, self._free = Counter[str](), PLACES

    def enter(self, caller: str, size: int) -> int:
        """Nobody gets more places than are still free, so a flood from one caller leaves half to the others."""
        places = 1 + size // BYTES_PER_PLACE
        if self._held[caller] + places > self._free:
            raise Refusal("overloaded", f"{caller} has too many proposals waiting for an answer here")
        self._held[caller] += places
        self._free -= places
        return places

    def leave(self, caller: str, places: int) -> None:
        self._held[caller] -= places
        self._free += places
        if not self._held[caller]:
            del self._held[caller]
