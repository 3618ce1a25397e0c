"""Operations for auditors: signed checkpoints, one action with its proofs, and the log itself."""

from typing import Annotated

from pydantic import Field

from counterfoil.auditing.exports import ActionExport, Checkpoints, LogPage
from counterfoil.gateway import actions, queries
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil.gateway.operation import Operation
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import Model

Count = Annotated[int, Field(ge=0, lt=10**14)]


class Since(Model):
    since: Annotated[str, Field(pattern=r"^[0-9]{1,14}(,[0-9]{1,14})*$")] | None = None
    """The sizes of earlier checkpoints, one for each partition, with commas between."""


class Leaves(Model):
    partition: Count
    start: Count = 0
    end: Count


async def checkpoints(gateway: Gateway, call: Call[None, Since]) -> Checkpoints:
    """A signed checkpoint for each partition, and proofs that they extend earlier ones."""
    await gateway.actor(call.caller)
    return await gateway.prover.checkpoints([*map(int, call.query.since.split(","))] if call.query.since else [])


async def export(gateway: Gateway, call: Call[None, queries.Nothing]) -> ActionExport:
    """An action's events and three layers, with the proofs that `counterfoil verify` checks."""
    await gateway.inspect(call.caller, call.action)
    return await gateway.prover.action(call.action)


async def log(gateway: Gateway, call: Call[None, Leaves]) -> LogPage:
    """A partition's events that count, from leaf `start` towards `end`, a page at a time."""
    if await actions.viewer(gateway, call.caller) is not None:
        raise Refusal("forbidden", "only an auditor or an admin may read the whole log")
    return await gateway.prover.page(call.query.partition, call.query.start, call.query.end)


OPERATIONS = [
    Operation("GET /v1/checkpoints", checkpoints),
    Operation("GET /v1/actions/{id}/export", export),
    Operation("GET /v1/log", log),
]
