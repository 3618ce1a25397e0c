"""Reads the parts of a call that HTTP and the WebSocket share."""

from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel

from counterfoil_events import strict_json
from counterfoil_events.identity import ACTION_ID
from counterfoil_events.refusals import Refusal

MAX_COMMAND_ID_LENGTH = 128


def bearer(headers: dict[bytes, bytes]) -> str:
    scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def checked_id(action: str) -> str:
    if not ACTION_ID.fullmatch(action):
        raise Refusal("not_found", f"{action[:80]!r} is not an action's id; find a key with ?key= or actions(key=…)")
    return action


def checked_command_id(text: str) -> str:
    if len(text) > MAX_COMMAND_ID_LENGTH or not (text.isascii() and text.isprintable()):
        raise Refusal("invalid", f"Command-Id: use at most {MAX_COMMAND_ID_LENGTH} printable ASCII characters")
    return text


@lru_cache(maxsize=256)
def parse_query(model: type[BaseModel], text: bytes) -> Any:
    """A parameter that is left empty is not given."""
    return strict_json.validate(model, dict(parse_qsl(text.decode(errors="replace"))))
