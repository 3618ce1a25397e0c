"""Time, as the services read it. The simulation has its own."""

import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        """Goes on the record, and may jump."""
        return datetime.now(UTC)

    def monotonic(self) -> float:
        """Seconds that never jump. The event loop's own can be stale after a pause."""
        return time.monotonic()
