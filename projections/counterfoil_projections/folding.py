"""Folds the log's records into one projector's documents."""

from collections.abc import Iterable, Iterator
from typing import Any

from counterfoil_events.action_events import ActionEvent
from counterfoil_events.event import Event, class_of, decode
from counterfoil_projections.confirmation import ConfirmationLayer
from counterfoil_projections.listing import Listing
from counterfoil_projections.outcomes import Standing
from counterfoil_projections.reconciliation import ReconciliationLayer
from counterfoil_projections.request import RequestLayer
from counterfoil_projections.tables import F, Overtaken, Position, Store, Tables

LAYERS: dict[str, type[Any]] = {
    "request": RequestLayer,
    "confirmation": ConfirmationLayer,
    "reconciliation": ReconciliationLayer,
}
PROJECTORS = (*LAYERS, "outcomes")  # those that keep a document for each action
ALL_PROJECTORS = (*PROJECTORS, "notary")


def open_tables(name: str, store: Store) -> Tables[Any]:
    return Tables(store, name, LAYERS[name]) if name in LAYERS else Listing(store, name, Standing)


def fold(
    tables: Tables[F], values: Iterable[bytes], changed: dict[str, F], was: dict[int, Position]
) -> Iterator[tuple[Event, F | None]]:
    """Yields each event that the projector reads, with its action's document just after it."""
    reads = frozenset(tables.fold().reads)
    events = [decode(value) for value in values if class_of(value) in reads]
    subjects = [event.originator_id if isinstance(event, ActionEvent) else vars(event)["action"] for event in events]
    new = {event.originator_id for event in events if event.originator_version == 1}
    documents, positions = tables.load({subject for subject in subjects if subject} - new)
    if positions != was:
        raise Overtaken
    changed |= documents
    for event, subject in zip(events, subjects, strict=True):
        document = None
        if subject:
            document = changed.get(subject) or changed.setdefault(subject, tables.fold())
            document.evolve(event)
        yield event, document
