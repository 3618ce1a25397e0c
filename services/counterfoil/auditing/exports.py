"""The forms of the exports, and what the gateway and the verifier must work out alike."""

import json
from hashlib import sha256
from typing import Literal

from pydantic import StrictInt, TypeAdapter

from counterfoil.log.notes import Checkpoint, base64
from counterfoil_events.event import decode
from counterfoil_events.values import Json, Model
from counterfoil_projections.folding import LAYERS


class Checkpoints(Model):
    checkpoints: list[str]
    """A signed note for each partition, from 0."""
    statement: str
    """A signed note: these were all the partitions, at one time."""
    proofs: list[list[str]]
    """With `since`: for each partition, the consistency proof from that size."""


class LogPage(Model):
    records: list[str]


class LogHead(Model):
    """The first line of an exported log. Each further line is one event, partition after partition."""

    format: Literal["counterfoil-log/1"]
    checkpoints: list[str]
    statement: str


class Proven(Model):
    leaf: StrictInt
    record: str
    """The event, byte for byte as the log holds it."""
    proof: list[str]


class ActionExport(Model):
    format: Literal["counterfoil-action/1"]
    action: str
    layers: Json
    events: list[Proven]
    checkpoint: str
    statement: str
    """A signed note: these are all of the action's events under that checkpoint."""


def action_statement(action: str, leaves: list[int], checkpoint: Checkpoint, time: str) -> str:
    """A statement's second line is never a number, so none can pass for a checkpoint."""
    digest = base64(sha256(",".join(map(str, leaves)).encode()).digest())
    return f"all events of {action}\nat {time}\nevents {len(leaves)}\nleaves {digest}\n{checkpoint.text}"


def log_statement(checkpoints: list[Checkpoint], time: str) -> str:
    return f"all partitions\nat {time}\n" + "".join(each.text for each in checkpoints)


def layers_of(values: list[bytes]) -> Json:
    """The projectors' own folds, over one action's events."""
    events, layers = [decode(value) for value in values], {}
    for name, kind in LAYERS.items():
        layer = kind()
        for event in events:
            if type(event) in layer.reads:
                layer.evolve(event)
        layers[name] = json.loads(TypeAdapter(kind).dump_json(layer, exclude={"behind"}))
    return layers
