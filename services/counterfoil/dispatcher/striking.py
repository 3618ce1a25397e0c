"""Strikes a tool's credentials from whatever the target or an error says back."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

STRUCK = "[struck]"
MIN_SECRET = 4  # anything shorter would be found in every reply, and guards nothing
MIN_SECRET_PATH = 12  # longer than /api/v1, shorter than a webhook's key
MIN_SECRET_PIECE = 10  # of a path, a query or a login, which a target may echo alone
URL = re.compile(r"https?://(?:(?P<login>[^/]*)@)?[^/?]*(?P<path>.*)", re.IGNORECASE)


def _secrets(value: str) -> Iterable[str]:
    """A variable that holds a URL keeps its host in the open."""
    url = URL.fullmatch(value)
    if url is None:
        return (value, value.rpartition(" ")[2], *_long([value.rpartition(":")[2]], MIN_SECRET_PIECE))
    path = url["path"].lstrip("/") if len(url["path"]) > MIN_SECRET_PATH else ""
    login = unquote(url["login"] or "")
    return (path, login, login.rpartition(":")[2], *_long(re.split(r"[/?&=]", unquote(url["path"])), MIN_SECRET_PIECE))


def _long(pieces: list[str], length: int) -> list[str]:
    return [piece for piece in pieces if len(piece) >= length]


@lru_cache(maxsize=1024)
def _pattern(values: frozenset[str]) -> re.Pattern[str] | None:
    spellings = {
        spelling
        for value in values
        for secret in _secrets(value.strip())
        if len(secret) >= MIN_SECRET
        for spelling in (
            secret,
            quote(secret, safe=""),
            quote_plus(secret),
            json.dumps(secret)[1:-1].replace("/", "\\/"),
            b64encode(secret.encode()).decode().rstrip("="),
        )
    }
    return re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))) if spellings else None


def strike(value: Any, credentials: frozenset[str]) -> Any:
    pattern = _pattern(credentials)
    return _strike(value, pattern) if pattern else value


def _strike(value: Any, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, str):
        return pattern.sub(STRUCK, value)
    if isinstance(value, dict):
        return {_strike(key, pattern): _strike(item, pattern) for key, item in value.items()}
    if isinstance(value, list):
        return [_strike(item, pattern) for item in value]
    return STRUCK if type(value) is int and pattern.fullmatch(str(value)) else value
