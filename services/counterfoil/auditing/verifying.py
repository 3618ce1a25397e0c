"""Checks exports and checkpoints, with nothing but the auditor's own copy of the key."""

import json
from contextlib import aclosing
from itertools import islice
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel, ValidationError

from counterfoil.auditing import exports
from counterfoil.log.notes import Checkpoint, Unproven, Verifier, unbase64
from counterfoil.log.port import Log
from counterfoil.log.seals import Reader
from counterfoil_events.event import UnknownEvent
from counterfoil_events.ledger_events import LedgerCreated
from counterfoil_events.refusals import explain
from counterfoil_events.values import Json
from counterfoil_projections import merkle

M = TypeVar("M", bound=BaseModel)


def verify(file: BinaryIO, key: Verifier, old: list[Checkpoint]) -> Json:
    """Returns what the export proves. An exported log must also extend the `old` checkpoints, if there are any."""
    first = file.readline()
    if first.startswith(b"SQLite format"):
        raise Unproven("this is a log, not an export; give it to `counterfoil replay` with --since and --key")
    if b'"counterfoil-log/' in first[:64]:
        return _log(_parse(exports.LogHead, first), file, key, old)
    export = _parse(exports.ActionExport, first + file.read())
    if old:
        raise Unproven("only a whole log can be held against old checkpoints, and this is one action's export")
    return _action(export, key)


def only_grew(old: list[Checkpoint], now: list[Checkpoint], proofs: list[list[str]]) -> None:
    _no_shorter(old, now)
    if len(proofs) != len(old):
        raise Unproven("the ledger did not give a proof for each partition")
    for then, today, proof in zip(old, now, proofs, strict=True):
        if then.size and not merkle.extends(today.root, today.size, then.root, then.size, [*map(unbase64, proof)]):
            raise _rewritten(then)


async def log_extends(log: Log, ledger: LedgerCreated, old: list[Checkpoint]) -> None:
    """The log itself still begins with all that the checkpoints cover."""
    now = []
    for then in old[: ledger.partitions]:
        tree = merkle.Growing()
        async with aclosing(Reader(ledger, then.partition, 0).catch_up(log)) as batches:
            async for batch in batches:
                for value in batch.values[: then.size - tree.size]:
                    tree.add(merkle.leaf(value))
                if tree.size == then.size:
                    break
        now.append(then._replace(size=tree.size, root=tree.root()))
    _no_shorter(old, now)
    for then, today in zip(old, now, strict=True):
        if today.root != then.root:
            raise _rewritten(then)


def _action(export: exports.ActionExport, key: Verifier) -> Json:
    checkpoint, leaves = key.checkpoint(export.checkpoint), [event.leaf for event in export.events]
    statement, time = _statement(export.statement, key)
    if not statement.startswith(f"all events of {export.action}\n"):
        raise Unproven(f"the signed statement is not about {export.action}")
    if not statement.endswith(f"\n{checkpoint.text}"):
        raise Unproven("the signed statement is about another checkpoint")
    if (count := statement.split("\n")[2].removeprefix("events ")) != str(len(leaves)):
        raise Unproven(f"it holds {len(leaves)} events, and the signed statement counts {count}")
    if leaves != sorted(leaves):
        raise Unproven("its events are not in the log's order")
    if statement != exports.action_statement(export.action, leaves, checkpoint, time):
        raise Unproven("its events are not those that the signed statement names")
    values = [event.record.encode(errors="surrogatepass") for event in export.events]
    for number, (event, value) in enumerate(zip(export.events, values, strict=True), 1):
        proof = [*map(unbase64, event.proof)]
        if not merkle.includes(checkpoint.root, checkpoint.size, event.leaf, merkle.leaf(value), proof):
            raise Unproven(f"event {number} is not in the checkpoint's tree: it or its proof was changed")
    try:
        layers = exports.layers_of(values)
    except UnknownEvent as error:
        raise Unproven(str(error)) from None
    if place := _difference(layers, export.layers, "layers"):
        raise Unproven(f"{place} is not what the events give")
    return {"ledger": key.name, "as_of": time, "events": len(values), "action": export.action, "layers": layers}


def _log(head: exports.LogHead, lines: BinaryIO, key: Verifier, old: list[Checkpoint]) -> Json:
    now = key.checkpoints(head.checkpoints)
    statement, time = _statement(head.statement, key)
    if statement != exports.log_statement(now, time):
        raise Unproven("its checkpoints are not those that the signed statement names")
    if old:
        _no_shorter(old, now)
    for number, size, root in (each[1:] for each in now):
        tree, then, root_then = merkle.Growing(), old[number] if old else None, merkle.EMPTY
        for line in islice(lines, size):
            tree.add(merkle.leaf(line.rstrip(b"\r\n")))
            if then and tree.size == then.size:
                root_then = tree.root()
        if tree.size < size:
            raise Unproven(f"it is cut short: partition {number} has {tree.size} events, and its checkpoint {size}")
        if tree.root() != root:
            raise Unproven(f"partition {number} does not match its checkpoint: an event was changed, moved or left out")
        if then and root_then != then.root:
            raise _rewritten(then)
    if any(line.strip() for line in lines):
        raise Unproven("it goes on after the last event that its checkpoints cover")
    return {"ledger": key.name, "as_of": time, "events": sum(each.size for each in now), "partitions": len(now)}


def _statement(note: str, key: Verifier) -> tuple[str, str]:
    text = key.open(note, "the statement")
    return text, text.split("\n")[1].removeprefix("at ")


def _no_shorter(old: list[Checkpoint], now: list[Checkpoint]) -> None:
    if len(old) != len(now):
        raise Unproven(f"the old checkpoints cover {len(old)} partitions, and the log has {len(now)}")
    for then, today in zip(old, now, strict=True):
        if today.size < then.size:
            raise Unproven(f"partition {then.partition} had {then.size} events, and now has only {today.size}")


def _rewritten(then: Checkpoint) -> Unproven:
    return Unproven(f"the first {then.size} events of partition {then.partition} are no longer what they were")


def _parse(model: type[M], data: bytes) -> M:
    try:
        return model.model_validate(json.loads(data, object_pairs_hook=_each_once))
    except ValidationError as error:
        raise Unproven(f"it is not an export that this version reads: {explain(error, model)}") from None
    except (ValueError, RecursionError) as error:
        raise Unproven(f"it is cut short, or is not an export: {error}") from None


def _each_once(pairs: list[tuple[str, Any]]) -> Json:
    """Or a person could read one value while another is checked."""
    if len(found := dict(pairs)) < len(pairs):
        raise Unproven("an object in it gives one name twice")
    return found


def _difference(ours: Any, theirs: Any, place: str) -> str | None:
    if isinstance(ours, list) and isinstance(theirs, list):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    if isinstance(ours, dict) and isinstance(theirs, dict):
        inside = (_difference(ours.get(at, ...), theirs.get(at, ...), f"{place}.{at}") for at in ours | theirs)
        return next(filter(None, inside), None)
    return None if ours == theirs and isinstance(ours, bool) == isinstance(theirs, bool) else place
