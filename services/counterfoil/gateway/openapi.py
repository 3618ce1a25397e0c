"""The OpenAPI document, drawn from the table of operations."""

from importlib.metadata import version
from typing import Any

from pydantic.json_schema import JsonSchemaMode, models_json_schema

from counterfoil.gateway.operation import Operation
from counterfoil.gateway.operations import OPERATIONS
from counterfoil_events.identity import ACTION_ID
from counterfoil_events.values import Json
from counterfoil_events.views import Problem

ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string", "pattern": f"^{ACTION_ID.pattern}$"}}
COMMAND_ID = {
    "name": "Command-Id",
    "in": "header",
    "description": "A command with an id acts once, however often it is sent.",
    "schema": {"type": "string", "maxLength": 128},
}
NO_COMMAND_ID = (
    "authority.add_actor",
    "authority.replace_token",
    "authority.resume",
    "runs.undo",
    "holding.claim",
    "holding.question",
)


def document() -> Json:
    models: list[tuple[Any, JsonSchemaMode]] = [(Problem, "serialization")]
    for operation in OPERATIONS:
        models += [(operation.answer, "serialization"), (operation.query, "validation")]
        models += [(operation.body, "validation")] if operation.body else []
    references, schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")
    paths: Json = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(
            operation, references, schemas["$defs"]
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Counterfoil", "version": version("counterfoil")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _describe(operation: Operation, references: dict[Any, Json], schemas: Json) -> Json:
    def content(model: Any, mode: str, kind: str = "application/json") -> Json:
        return {"content": {kind: {"schema": references[model, mode]}}}

    query = schemas[references[operation.query, "validation"]["$ref"].rpartition("/")[2]]
    parameters = [
        {"name": name, "in": "query", "required": name in query.get("required", ()), "schema": schema}
        for name, schema in query["properties"].items()
    ]
    described: Json = {
        "operationId": operation.name,
        "summary": operation.run.__doc__,
        "parameters": parameters
        + [ID] * ("{id}" in operation.path)
        + [COMMAND_ID] * (operation.method == "POST" and operation.name not in NO_COMMAND_ID),
        "responses": {
            "200": {"description": "Done."} | content(operation.answer, "serialization"),
            "default": {"description": "Refused."} | content(Problem, "serialization", "application/problem+json"),
        },
    }
    if operation.stream:
        described["responses"]["200"]["content"]["text/event-stream"] = {"schema": {"type": "string"}}
    if operation.body:
        required = any(field.is_required() for field in operation.body.model_fields.values())
        described["requestBody"] = {"required": required} | content(operation.body, "validation")
    return described
