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
) -> Iterator[tuple[int, Event, F | None]]:
    """Yields each event that the projector reads, after its index, with its action's document just after it."""
    reads, events, new = frozenset(tables.fold().reads), [], set()
    for index, value in enumerate(values):
        if (kind := class_of(value)) in reads:
            event = decode(value, kind)
            subject = event.originator_id if issubclass(kind, ActionEvent) else vars(event)["action"]
            events.append((index, event, subject))
            if event.originator_version == 1:
                new.add(event.originator_id)
    documents, positions = tables.load({subject for _, _, subject in events if subject} - new)
    if positions != was:
        raise Overtaken
    changed |= documents
    for index, event, subject in events:
        document = None
        if subject:
            document = changed.get(subject) or changed.setdefault(subject, tables.fold())
            document.evolve(event)
        yield index, event, document
