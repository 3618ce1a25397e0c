"""Prometheus metrics. No label holds anything that a user wrote, so they need no token."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from counterfoil.log.port import Log
from counterfoil_events.transitions import Phase
from counterfoil_events.values import Outcome

if TYPE_CHECKING:
    from counterfoil.ledger.service import Ledger

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
LATENCY = Histogram(
    "counterfoil_proposal_seconds", "From a proposal to its answer.", buckets=BUCKETS, registry=REGISTRY
)
PROBLEMS = Counter("counterfoil_problems", "Answers that were errors.", ["code"], registry=REGISTRY)
LAG_SECONDS = 2


class Snapshot(list[GaugeMetricFamily]):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        return iter(self)


def metrics_route(ledger: "Ledger | None", log: Log, partitions: int, tables: Mapping[str, Any]) -> Route:
    async def metrics(_: Request) -> Response:
        snapshot = Snapshot(_of_ledger(ledger) if ledger else [])
        if tables:
            snapshot.append(await _lag(log, partitions, tables))
        return Response(generate_latest(REGISTRY) + generate_latest(snapshot), media_type=CONTENT_TYPE_LATEST)

    return Route("/metrics", metrics)


def _of_ledger(ledger: "Ledger") -> Iterator[GaugeMetricFamily]:
    desks = [partition.reign.desk for partition in ledger.partitions.values() if partition.reign]
    actions = [action for desk in desks for action in desk.book.open.values()]
    stuck = [
        a for a in actions if a.outcome is Outcome.UNKNOWN and a.phase is not Phase.IN_FLIGHT and not a.disposition
    ]
    oldest = min((action.unknown_since for action in stuck if action.unknown_since), default=None)
    for name, meaning, value in (
        ("unknown_actions", "Unknown, no longer waited for, and not closed by an admin.", len(stuck)),
        (
            "oldest_unknown_seconds",
            "The age of the oldest of those.",
            (desks[0].clock.now() - oldest).total_seconds() if oldest else 0,
        ),
        ("pending_approvals", "Actions that wait for a person.", sum(a.phase is Phase.PENDING for a in actions)),
        ("calls_in_flight", "Calls that may still be open.", sum(action.calling for action in actions)),
        ("partitions_owned", "Partitions that this ledger decides for.", len(desks)),
        (
            "partitions_halted",
            "Those that came back shorter, and wait for an admin.",
            sum(desk.halted for desk in desks),
        ),
    ):
        yield GaugeMetricFamily(f"counterfoil_{name}", meaning, value)


async def _lag(log: Log, partitions: int, tables: Mapping[str, Any]) -> GaugeMetricFamily:
    """A lag that cannot be read is left out, and never shown as zero."""
    lag = GaugeMetricFamily(
        "counterfoil_projector_lag_records", "Records that it has yet to read.", labels=["projector"]
    )
    loop = asyncio.get_running_loop()
    with suppress(Exception):
        async with asyncio.timeout(LAG_SECONDS):
            ends = await asyncio.gather(*map(log.end, range(1, partitions)))
            for name, each in tables.items():
                read = {
                    number: position.seen
                    for number, position in (await loop.run_in_executor(each.thread, each.positions)).items()
                }
                lag.add_metric([name], sum(max(0, end - read.get(number, 0)) for number, end in enumerate(ends, 1)))
    return lag
