"""JSON that means one thing only: no duplicate key, no NaN, no number that would be rounded."""

import json
from codecs import BOM_UTF8
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from math import isinf
from typing import Any, TypeVar, cast
from unicodedata import normalize

import rfc8785
from pydantic import BaseModel, ValidationError

from counterfoil_events import typos
from counterfoil_events.refusals import Refusal, explain

MAX_DEPTH = 64  # well inside what pydantic, CEL and other languages' parsers take
MAX_INTEGER = 2**53 - 1
M = TypeVar("M", bound=BaseModel)


@dataclass
class _Flaw:
    """Stands where the parser met a bad value, so that the walk can name the place."""

    reason: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        found[Counter(key for key, _ in pairs).most_common(1)[0][0]] = _Flaw("is given twice")
    return found


def _float(text: str) -> float | _Flaw:
    value = float(text)
    if abs(value) > MAX_INTEGER and (isinf(value) or Decimal(text) != Decimal(repr(value))):
        return _Flaw("would be rounded; send it as a string")
    return value


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=_float, parse_constant=lambda name: _Flaw(f"is {name}, which is not JSON")
)


def loads(data: bytes, *, big_integers: bool = False) -> Any:
    try:
        value = _DECODER.decode(data.removeprefix(BOM_UTF8).decode())
    except RecursionError:
        raise Refusal("too_large", f"the JSON is nested more than {MAX_DEPTH} deep") from None
    except UnicodeDecodeError:
        raise Refusal("malformed", typos.NOT_UTF8) from None
    except json.JSONDecodeError as error:
        place = typos.near(error.doc.split("\n")[error.lineno - 1], error.colno)
        raise Refusal("malformed", f"this is not JSON: {error.msg.lower()}, in line {error.lineno} {place}") from None
    except ValueError as error:
        raise Refusal("malformed", f"this is not JSON: {error}") from None
    return checked(value, big_integers=big_integers)


def checked(value: Any, *, big_integers: bool = False) -> Any:
    _check(value, (), big_integers)
    return value


def _check(value: Any, path: tuple[str | int, ...], big_integers: bool) -> None:
    kind = type(value)
    if kind is str:
        if not value.isascii() and value != value.encode(errors="replace").decode():
            raise Refusal("invalid", f"{_place(path)} holds half of a surrogate pair")
    elif kind is dict or kind is list:
        if len(path) >= MAX_DEPTH:
            raise Refusal("too_large", f"{_place(path[:2])} is nested more than {MAX_DEPTH} deep")
        for key, item in value.items() if kind is dict else enumerate(value):
            if type(key) is str and not key.isascii():
                _check(key, path, big_integers)
            if not (type(item) is str and item.isascii()):
                _check(item, (*path, key), big_integers)
    elif kind is int and abs(value) > MAX_INTEGER and not big_integers:
        raise Refusal("invalid", f"{_place(path)} is an integer beyond 2^53; send it as a string")
    elif kind is _Flaw:
        raise Refusal("invalid", f"{_place(path)} {value.reason}")


def _place(path: tuple[str | int, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".") or "the value"


def validate(model: type[M], value: Any) -> M:
    if not isinstance(value, dict):
        raise Refusal("malformed", "this is not a JSON object")
    try:
        return cast(M, model.__pydantic_validator__.validate_python(value))
    except ValidationError as error:
        raise Refusal("invalid", explain(error, model)) from None


_SORTED = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False, check_circular=False
)


def canonical(value: Any) -> bytes:
    """RFC 8785: one spelling for each value. For most values that is what `json` writes, and sooner."""
    return _SORTED.encode(value).encode() if _is_plain(value) else rfc8785.dumps(value)


def _is_plain(value: Any) -> bool:
    """The two differ in how they write fractions, and in how they sort keys beyond ASCII."""
    kind = type(value)
    if kind is dict:
        return all(map(str.isascii, value)) and all(map(_is_plain, value.values()))
    if kind is list:
        return all(map(_is_plain, value))
    return kind is str or kind is bool or value is None or (kind is int and abs(value) <= MAX_INTEGER)


_ABSENT = object()


def difference(first: Any, now: Any, path: tuple[str | int, ...] = ()) -> str | None:
    """The first place at which two values differ, as in `payload.amount = 20, now 25`."""
    if isinstance(first, dict) and isinstance(now, dict):
        places = [(key, first.get(key, _ABSENT), now.get(key, _ABSENT)) for key in first | now]
    elif isinstance(first, list) and isinstance(now, list) and len(first) == len(now):
        places = list(zip(range(len(first)), first, now, strict=True))
    else:
        was, is_now = ("absent" if value is _ABSENT else canonical(value).decode() for value in (first, now))
        if was != is_now and normalize("NFC", was) == normalize("NFC", is_now):  # they would look the same
            was, is_now = json.dumps(first), json.dumps(now)
        return None if was == is_now else f"{_place(path)} = {was[:80]}, now {is_now[:80]}"
    return next(filter(None, (difference(a, b, (*path, key)) for key, a, b in places)), None)
