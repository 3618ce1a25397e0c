"""Who may claim next: connection slots for each tool, locks on records, and steps that wait for another."""

from collections.abc import Callable, Iterable

# Per tool and partition. The slot is taken before the claim, so a slow target stalls no other and no claim waits.
SLOTS = 4096


class Turns:
    def __init__(self, wake: Callable[[str], None]) -> None:
        self._wake = wake
        self._holders: dict[str, set[str]] = {}
        self._held: dict[str, list[str]] = {}
        self._queues: dict[str, dict[str, None]] = {}
        self._called: dict[str, str] = {}

    def take(self, action: str, tool: str, locks: list[str], *, force: bool = False) -> bool:
        """All or nothing. An action that cannot have them queues for the first that is taken."""
        needs = dict.fromkeys([tool, *locks])
        if self._held.get(action) == list(needs):
            return True
        called = self._called.pop(action, None)
        self.give_back(action)
        full = next(
            (need for need in needs if len(self._holders.get(need, ())) >= (SLOTS if need is tool else 1)), None
        )
        if full and not force:
            self.queue(action, full)
            if called and called != full:
                self._call_next(called)
            return False
        self._held[action] = list(needs)
        for need in needs:
            self._holders.setdefault(need, set()).add(action)
        if called and called not in needs:
            self._call_next(called)
        return True

    def give_back(self, action: str) -> None:
        """One that was called and has no use for its turn passes it on."""
        needs = self._held.pop(action, [])
        for need in needs:
            self._holders[need].discard(action)
            if not self._holders[need]:
                del self._holders[need]
        for need in [*needs, self._called.pop(action)] if action in self._called else needs:
            self._call_next(need)

    def queue(self, action: str, need: str) -> None:
        self._queues.setdefault(need, {})[action] = None

    def call_all(self, need: str) -> Iterable[str]:
        return self._queues.pop(need, ())

    def _call_next(self, need: str) -> None:
        while queue := self._queues.get(need):
            action = next(iter(queue))
            del queue[action]
            if not queue:
                del self._queues[need]
            if action not in self._called:
                self._called[action] = need
                self._wake(action)
                return
