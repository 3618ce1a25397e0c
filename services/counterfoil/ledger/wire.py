"""The commands topic: what agents publish there, and what the services send each other."""

from datetime import datetime
from typing import Any, get_args

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import from_json, to_json

from counterfoil.keys import Keys, same, sign
from counterfoil.ledger.answers import Answer
from counterfoil_events import strict_json
from counterfoil_events.authority import Authority
from counterfoil_events.commands import Caller, CancelKey, Command, RefuseCommand, Request
from counterfoil_events.identity import action_id
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import Label, Model

MAX_COMMAND_BYTES = 2**20
PUBLISHABLE: dict[str, type[Proposal | CancelKey]] = {"action.proposed": Proposal, "action.cancel-requested": CancelKey}
COMMANDS = {kind.__name__: kind for kind in get_args(Command)}
ANSWERS = TypeAdapter(Answer)


class Envelope(Model):
    model_config = ConfigDict(extra="ignore")

    type: Label
    source: Label
    id: Label
    traceparent: Any = None


def published(value: bytes, signature: bytes, at: datetime, keys: Keys, authority: Authority) -> Request:
    """An agent's command, or the order to record why it is none."""
    facts: dict[str, Any] = {}
    try:
        if len(value) > MAX_COMMAND_BYTES:
            raise Refusal("too_large", f"the record is {len(value)} bytes, and the limit is {MAX_COMMAND_BYTES}")
        envelope = strict_json.validate(Envelope, _loosely(value))
        facts = {"source": envelope.source, "id": envelope.id}
        actor = authority.actors.get(envelope.source)
        token = keys.token(actor.name, actor.token_serial) if actor and actor.token_serial else None
        if not (
            actor and actor.token_serial and token and same(sign(token.encode(), value), signature.strip().lower())
        ):
            raise Refusal("unauthenticated", "the signature header is not the HMAC of this value by its source's token")
        facts["verified"] = True
        if envelope.type not in PUBLISHABLE:
            raise Refusal("forbidden", f"only {' and '.join(PUBLISHABLE)} may be published, not {envelope.type}")
        command = strict_json.validate(PUBLISHABLE[envelope.type], strict_json.loads(value).get("data"))
    except Refusal as refusal:
        return Request(RefuseCommand(code=refusal.code, detail=refusal.detail, **facts))
    command = command.traced(envelope.traceparent) if isinstance(command, Proposal) else command
    subject = action_id(command.on_behalf_of or actor.name, command.key)
    return Request(command, subject, Caller(actor.name, actor.token_serial), envelope.id, True, at)


def _loosely(value: bytes) -> Any:
    """Enough to learn the sender and the id, so that a refusal of the rest can name them."""
    try:
        return from_json(value.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise Refusal("malformed", f"this is not JSON in UTF-8: {error}") from None


class _Forwarded(Model):
    kind: str
    command: Any
    subject: str
    caller: Caller | None
    id: str | None
    published_at: datetime | None
    reply_to: str | None
    wait_seconds: float
    until: Any
    revision: int


def pack(request: Request, revision: int) -> bytes:
    """`revision` tells the reader how far it must have followed the authority."""
    fields = {name: getattr(request, name) for name in _Forwarded.model_fields if name not in ("kind", "revision")}
    return to_json(fields | {"kind": type(request.command).__name__, "revision": revision})


def unpack(value: bytes, at: datetime) -> tuple[Request, int]:
    fields = dict(_Forwarded.model_validate_json(value))
    fields["command"] = COMMANDS[fields.pop("kind")].model_validate(fields["command"])
    fields["published_at"] = fields["published_at"] or at
    revision = fields.pop("revision")
    return Request(**fields, may_recur=True), revision
