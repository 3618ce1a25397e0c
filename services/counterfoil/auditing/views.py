"""What a replay can print besides its findings."""

import json
from collections.abc import Iterator
from typing import Any

from counterfoil.errors import SetupError
from counterfoil.log.seals import Batch
from counterfoil_events import action_events as ev
from counterfoil_events.event import Event
from counterfoil_events.values import Json
from counterfoil_projections.folding import LAYERS, fold, open_tables

SHOWN_ELSEWHERE = ("subject", "sequence", "time")


class Chosen:
    """The actions that have one id or key, or all of them."""

    def __init__(self, name: str | None) -> None:
        self.name, self.ids = name, {name}

    def __call__(self, event: Event) -> bool:
        key = event.proposal.key if isinstance(event, ev.ActionProposed) else vars(event).get("key")
        if self.name and key == self.name:
            self.ids.add(event.originator_id)
        return self.name is None or event.originator_id in self.ids or vars(event).get("action", "") in self.ids

    def missing(self) -> SetupError:
        return SetupError(f'The part of the log that was read has no action with the id or key "{self.name}".')


class History:
    columns = {name: name for name in ("partition", "offset", "time", "action", "type", "data")}

    def __init__(self, action: str) -> None:
        self._chosen = Chosen(action)
        self._rows: list[Json] = []

    def take(self, partition: int, batch: Batch, events: list[Event], _: set[str]) -> None:
        for offset, event in enumerate(events, batch.offset):
            if self._chosen(event):
                data = event.model_dump(mode="json", exclude_none=True)
                place = {"partition": partition, "offset": offset, "time": data["time"]}
                about = {"action": data.get("action", event.originator_id), "type": event.type}
                self._rows.append(place | about | {"data": {k: v for k, v in data.items() if k not in SHOWN_ELSEWHERE}})

    def rows(self) -> Iterator[Json]:
        if not self._rows:
            raise self._chosen.missing()
        return iter(self._rows)


class LayersThen:
    """The projectors' own folds, into tables that last as long as the replay."""

    columns = {
        "action": "action",
        "key": "request.key",
        "principal": "request.principal",
        "tool": "request.tool",
        "decision": "request.decision",
        "role": "request.role",
        "policy": "request.policy_revision",
        "cancel": "confirmation.state",
        "reading": "confirmation.reading",
        "outcome": "reconciliation.outcome",
        "disposition": "reconciliation.disposition",
        "undo": "reconciliation.revoke_window",
        "conflict": "reconciliation.conflict",
    }

    def __init__(self, action: str | None) -> None:
        self._chosen, self._tables = Chosen(action), {name: open_tables(name, "") for name in LAYERS}
        self._values: list[bytes] = []

    def take(self, partition: int, batch: Batch, events: list[Event], broken: set[str]) -> None:
        """An action whose history is broken stays as it was before that."""
        pairs = zip(batch.values, events, strict=True)
        self._values += [value for value, event in pairs if self._chosen(event) and event.originator_id not in broken]
        if len(self._values) > 4000:
            self._fold()

    def _fold(self) -> None:
        for tables in self._tables.values():
            changed: dict[str, Any] = {}
            for _ in fold(tables, self._values, changed, {}):
                pass
            tables.save("", changed, {}, {})
        self._values = []

    def rows(self) -> Iterator[Json]:
        self._fold()
        last, sql = 0, "SELECT rowid, id FROM request WHERE rowid > ? ORDER BY rowid LIMIT 500"
        while some := self._tables["request"].select(sql, [last]):
            last, ids = some[-1][0], [action for _, action in some]
            found = {name: tables.load(ids)[0] for name, tables in self._tables.items()}
            for action in ids:
                layers = {name: self._tables[name].dump(found[name].get(action) or LAYERS[name]()) for name in LAYERS}
                yield {"action": action} | {name: json.loads(text) for name, text in layers.items()}
        if self._chosen.name and not last:
            raise self._chosen.missing()
