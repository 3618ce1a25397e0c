"""Python values as JSON that is the same each time."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from counterfoil.client.errors import Refused, of_code
from counterfoil_events.values import Json

PLAIN = (str, int, bool, type(None))


@cache
def _anything() -> TypeAdapter[Any]:
    return TypeAdapter(Any)


def _rest(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(map(as_json, value), key=json.dumps)
    if isinstance(value, Iterator):
        raise TypeError("reading an iterator would use it up; pass a list")
    return to_jsonable_python(value)


def as_json(value: Any) -> Any:
    """Raises ValueError or TypeError for what JSON cannot hold."""
    if type(value) in PLAIN:
        return value
    return json.loads(json.dumps(_anything().dump_python(value), default=_rest, allow_nan=False))


def as_payload(arguments: Mapping[str, Any]) -> Json:
    if not isinstance(arguments, Mapping):
        raise TypeError(f"a payload is a dict, not a {type(arguments).__name__}")
    payload = {}
    for name, value in arguments.items():
        try:
            payload[name] = as_json(value)
        except (ValueError, TypeError, RecursionError) as error:
            raise of_code(Refused, "invalid", f"the argument {name} is not JSON: {error}") from None
    return payload
