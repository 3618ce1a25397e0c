"""Links that sign a person in to the console, once. Only the process that made one knows it."""

import secrets
from hashlib import sha256
from time import time

from counterfoil.gateway import queries
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil_events.commands import Caller
from counterfoil_events.refusals import Refusal
from counterfoil_events.views import View

MINUTES = 15
_unused: dict[str, tuple[bytes, Caller, float]] = {}  # one for each actor


class Link(View):
    path: str
    """Put it after the gateway's address. It works once, for 15 minutes, and ends the caller's earlier link."""


def issue(caller: Caller) -> str:
    """The code is a fragment, so it reaches no proxy's log, and a preview of the link does not spend it."""
    code = secrets.token_urlsafe(24)
    _unused[caller.name] = sha256(code.encode()).digest(), caller, time() + MINUTES * 60
    return f"/console/enter#{code}"


def redeem(code: str) -> Caller:
    given = sha256(code.encode()).digest()
    for digest, caller, ends in _unused.values():
        if digest == given and time() < ends:
            del _unused[caller.name]
            return caller
    raise Refusal("unauthenticated", "this link has been used, or has expired")


async def link(gateway: Gateway, call: Call[None, queries.Nothing]) -> Link:
    """A link that signs the caller in to this gateway's console."""
    await gateway.actor(call.caller)
    return Link(path=issue(call.caller))
