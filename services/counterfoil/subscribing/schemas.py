"""A JSON Schema for each type of record, and the AsyncAPI document for the topics, drawn from the models."""

from importlib.metadata import version
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, create_model
from pydantic.json_schema import JsonSchemaMode, models_json_schema
from pydantic.types import AwareDatetime

from counterfoil_events import action_events, ledger_events  # noqa: F401 (they fill EVENT_TYPES)
from counterfoil_events.commands import CancelKey
from counterfoil_events.event import EVENT_TYPES
from counterfoil_events.proposal import Proposal
from counterfoil_events.values import Json
from counterfoil_projections.published import ActionOutcome, RefusedCommand

SIGNED = {
    "type": "object",
    "required": ["signature"],
    "properties": {
        "signature": {"type": "string", "description": "The hex HMAC-SHA256 of the value, keyed by the actor's token."}
    },
}


class Topic(NamedTuple):
    description: str
    action: Literal["send", "receive"]
    """What the ledger does."""
    data: dict[str, type[BaseModel]]

    @property
    def mode(self) -> JsonSchemaMode:
        return "serialization" if self.action == "send" else "validation"


TOPICS = {
    "commands": Topic(
        "Agents' commands. Each acts once for its `source`, the actor's name, and its `id`.",
        "receive",
        {"action.proposed": Proposal, "action.cancel-requested": CancelKey},
    ),
    "events": Topic(
        "The log. A record counts only as part of a batch whose seal names the offset at which it stands.",
        "send",
        {kind.type: kind for _, kind in sorted(EVENT_TYPES.items())},
    ),
    "outcomes": Topic(
        "Outcomes and refusals, keyed by action, at least once. For each action the highest `sequence` wins.",
        "send",
        {"action.outcome": ActionOutcome, "command.refused": RefusedCommand},
    ),
}


def _envelope(topic: Topic, kind: str) -> type[BaseModel]:
    data = topic.data[kind]
    fields: dict[str, Any] = {"specversion": Literal["1.0"], "type": Literal[kind], "source": str, "id": str}
    if topic.action == "send":
        fields |= {"subject": str, "time": AwareDatetime, "datacontenttype": Literal["application/json"]}
    config = ConfigDict(title=kind)
    return create_model(f"{data.__name__}Record", __config__=config, __doc__=data.__doc__, **fields, data=data)


def json_schemas() -> dict[tuple[str, str], Json]:
    """By topic and type. Each describes the whole CloudEvent, and stands alone."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        (name, kind): dialect | _envelope(topic, kind).model_json_schema(mode=topic.mode)
        for name, topic in TOPICS.items()
        for kind in topic.data
    }


def asyncapi(prefix: str) -> Json:
    models = {
        (name, kind): (_envelope(topic, kind), topic.mode) for name, topic in TOPICS.items() for kind in topic.data
    }
    references, schemas = models_json_schema(list(models.values()), ref_template="#/components/schemas/{model}")
    channels, operations = {}, {}
    for name, topic in TOPICS.items():
        headers = {"headers": SIGNED} if topic.action == "receive" else {}
        messages = {kind: {"name": kind, "payload": references[models[name, kind]]} | headers for kind in topic.data}
        channels[name] = {"address": f"{prefix}.{name}", "description": topic.description, "messages": messages}
        operations[f"{topic.action}_{name}"] = {"action": topic.action, "channel": {"$ref": f"#/channels/{name}"}}
    replies = {"address": f"{prefix}.replies", "description": "Answers between the ledger's own services."}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Counterfoil", "version": version("counterfoil")},
        "defaultContentType": "application/cloudevents+json",
        "channels": channels | {"replies": replies},
        "operations": operations,
        "components": {"schemas": schemas["$defs"]},
    }
