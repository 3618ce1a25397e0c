"""The hashes that say which action this is, what it holds, and what it resembles."""

import re
from functools import lru_cache
from hashlib import sha256
from typing import Any
from unicodedata import normalize

from counterfoil_events.strict_json import canonical

AUTHORITY = 0  # the partition that holds actors, grants and policy; actions live in the others
ACTION_ID = re.compile(r"act_[0-9a-f]{32}")
HELD = "held:"


def _hash(*names: str) -> str:
    return sha256("\0".join(names).encode()).hexdigest()


@lru_cache(maxsize=1024)
def _home(principal: str) -> str:
    return _hash(principal)[:4]


def action_id(principal: str, key: str) -> str:
    """It ends in four digits that the principal alone decides, so one writer has all of a principal's actions."""
    return f"act_{_hash('key', principal, normalize('NFC', key))[:28]}{_home(principal)}"


def compensation_id(original: str) -> str:
    return f"act_{_hash('undo', original)[:28]}{original[-4:]}"


def held_ticket(holder: str) -> str:
    return HELD + _hash("holder", holder)[:32]


def partition_of(action: str, partitions: int) -> int:
    return 1 + int(action[-4:], 16) % (partitions - 1)


def fingerprint(tool: str, target: str | None, payload: bytes, preconditions: list[Any]) -> str:
    """SHA-256 over RFC 8785 JSON of the four. The payload comes in canonical form, as twin marks need it too."""
    rest = _rest(tool, target, canonical(preconditions) if preconditions else b"[]")
    return sha256(b'{"payload":%b,%b' % (payload, rest)).hexdigest()


@lru_cache(maxsize=256)
def _rest(tool: str, target: str | None, preconditions: bytes) -> bytes:
    return b'"preconditions":%b,%b' % (preconditions, canonical({"target": target, "tool": tool})[1:])


def twin_mark(content: bytes, *names: str) -> str:
    """Texts that differ only in how their accents are encoded are twins."""
    whole = "\0".join((*names, "")).encode() + content
    return sha256(whole if whole.isascii() else normalize("NFC", whole.decode()).encode()).hexdigest()[:32]


def digest(**bound: Any) -> str:
    return sha256(canonical(bound)).hexdigest()
