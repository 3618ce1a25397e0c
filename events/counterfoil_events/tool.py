"""A tool's declaration: its class, and how to call it, ask about it, stop it and undo it."""

import re
from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Self

import jsonschema_rs
from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, StringConstraints, model_validator

from counterfoil_events import expressions
from counterfoil_events.action_events import Original
from counterfoil_events.templates import HOLE, NAMES, holes
from counterfoil_events.values import Abortable, ActionClass, Duration, Json, Model, Name

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
CREDENTIAL = re.compile(r"authorization|cookie|token|secret|password|api[-_]?key", re.IGNORECASE)
OWN_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding")
MAX_EXPRESSION_LENGTH = 4096  # CEL recurses for each operator, and some ten thousand of them end the process


def _endpoint(text: str) -> str:
    method, _, url = " ".join(text.split()).partition(" ")
    shape = HOLE.sub(lambda hole: "\0" if hole["variable"] else "\1", url)
    origin = re.match(r"(?:https?://(?=[^/?])|\0)([^/?]*)", shape, re.IGNORECASE)
    if method.upper() not in METHODS or not origin:
        raise ValueError('write a method and an http or https URL, as in "POST https://shop.example/credits"')
    if "\1" in origin[1]:
        raise ValueError("a {value} cannot choose the host: put it after a /")
    if re.search(r"[{} #]", shape):
        raise ValueError("a URL holds no space or #, and braces only as in {payload.account} or ${VARIABLE}")
    if "@" in origin[1] and "\0" not in origin[1].rpartition("@")[0]:
        raise ValueError("the log keeps the policy for ever: write ${A_VARIABLE} in place of the password")
    return f"{method.upper()} {url}"


def _query(text: str) -> str:
    if not text.startswith("GET "):
        raise ValueError("a query must be a GET")
    return text


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if name.lower() in OWN_HEADERS or not (value.isascii() and value.isprintable()):
            raise ValueError(f"{name} is a header that the ledger sets itself, or is not printable ASCII")
        if CREDENTIAL.search(name) and not HOLE.search(value):
            raise ValueError(f"the log keeps the policy for ever: write ${{A_VARIABLE}} in place of {name}'s secret")
    return headers


def _short(source: Any) -> Any:
    if isinstance(source, str) and len(source) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"an expression has at most {MAX_EXPRESSION_LENGTH} characters")
    return source


def _no_fetch(uri: str) -> Any:
    raise ValueError(f"a schema cannot refer to {uri}")


Expression = Annotated[expressions.Expression, BeforeValidator(_short)]
Endpoint = Annotated[str, AfterValidator(_endpoint)]
Query = Annotated[Endpoint, AfterValidator(_query)]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")]
YesOrNo = BeforeValidator(lambda value: ("yes" if value else "no") if isinstance(value, bool) else value)


class Verdicts(Model):
    """CEL over `code`, `headers` and `body`, and the names that templates have."""

    executed: Expression | None = None
    """True when the effect landed."""
    not_executed: Expression | None = None
    """True when it did not, and never will."""
    reference: Expression | None = None
    """The target's own name for the effect; by default the body's `id`."""
    keep: Expression | None = None
    """What of the body becomes the receipt; by default all."""


class Tool(Model):
    action_class: ActionClass = Field(alias="class")
    """Decides the route that a proposal takes."""
    description: str | None = None
    """Shown to approvers."""
    call: Endpoint | None = None
    """The method and URL. Without it, the caller runs the tool."""
    headers: Annotated[dict[HeaderName, str], AfterValidator(_headers)] = {}
    """Sent on all of this tool's requests."""
    json_body: JsonValue = Field(None, alias="json")
    """The body's template, types kept; by default the payload."""
    form: dict[str, JsonValue] | None = None
    """The template of a form-encoded body."""
    idempotency_header: HeaderName = "Idempotency-Key"
    """Holds the action's id on every attempt."""
    payload_schema: Json | None = Field(None, alias="schema")
    """A JSON Schema that the payload must meet."""
    reply: Verdicts = Verdicts()
    """How to read the reply to the call."""
    timeout: Duration = timedelta(seconds=30)
    """How long the caller waits for the target before the outcome is unknown."""
    settle_lag: Duration = timedelta(seconds=30)
    """How late the target may still apply a request."""
    dedupe_window: Duration | None = None
    """For how long the target of an idempotent tool promises one effect per key."""
    max_attempts: int = Field(5, ge=1, le=100)
    """How many claims one key may have."""

    auto_approve: Expression | None = None
    """When this holds, a compensable action needs no person."""
    second_person: bool = False
    """The principal may not approve either."""
    approval_expiry: Duration = timedelta(hours=1)
    """How long an approval may wait for its claim."""
    pending_expiry: Duration = timedelta(days=3)
    """How long an action may wait for a person."""
    twin_on: list[str] | None = Field(None, min_length=1)
    """The payload's fields that make two proposals twins; by default all of them."""
    twin_window: Duration = timedelta(minutes=10)
    """For how long after an effect its twin waits for a person."""

    precondition: Query | None = None
    """Reads the record just before the claim."""
    version: Expression = "body.version"
    """The record's version, in the precondition's answer and in the call's reply."""
    prior: Expression = "body"
    """The state to restore, in the precondition's answer."""

    status: Query | None = None
    """Asks the target what became of an action."""
    answer: Verdicts = Verdicts()
    """How to read a 2xx answer to the status query."""
    reconcile_after: list[Duration] = [timedelta(seconds=1), timedelta(seconds=5), timedelta(seconds=30)]
    """When, after an outcome became unknown, the ledger asks by itself."""
    abortable: Annotated[Abortable, YesOrNo] = Abortable.UNKNOWN
    """Whether the target can stop a call in flight."""
    cancel: Endpoint | None = None
    """Asks the target to stop."""

    compensation: Name | None = None
    """The tool that undoes this one."""
    compensation_tested: bool = False
    """You have seen the compensation restore the prior state."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        kind, stops = self.action_class, self.abortable is Abortable.YES
        body = [self.json_body, self.form]
        unknown = sorted(self.names - set(NAMES))
        faults = {
            "a compensable tool must name its compensation": kind is ActionClass.COMPENSABLE and not self.compensation,
            "an idempotent tool must state its dedupe_window": kind is ActionClass.IDEMPOTENT
            and not self.dedupe_window,
            f"auto_approve is for compensable tools only: remove it from this {kind} one": self.auto_approve
            and kind is not ActionClass.COMPENSABLE,
            "compensation_tested needs a compensation": self.compensation_tested and not self.compensation,
            'abortable = "yes" needs a cancel request': stops and self.call and not self.cancel,
            'cancel needs abortable = "yes"': self.cancel and not stops,
            "give json or form, not both": None not in body,
            f"idempotency_header cannot be {self.idempotency_header}, which has another use": (
                self.idempotency_header.lower() in (*OWN_HEADERS, "if-match", *map(str.lower, self.headers))
            ),
            "${COUNTERFOIL_...} variables are the ledger's own, and no tool may send them": any(
                name.upper().startswith("COUNTERFOIL_") for name in self.variables
            ),
            "timeout must be longer than zero": not self.timeout,
            "a ${VARIABLE} may stand in headers and URLs only": any(holes(body, "variable")),
            f"templates know {', '.join(NAMES)}, but not {', '.join(unknown)}": unknown,
        }
        for fault, found in faults.items():
            if found:
                raise ValueError(fault)
        self.validator  # noqa: B018 - compiles the schema, so that a wrong one does not load
        return self

    def misspellings(self, *, is_compensation: bool) -> Iterator[str]:
        """Names that it can never have. Only a compensation knows `prior` before its record is read."""
        rules = {f"{kind}.{name}": rule for kind in ("reply", "answer") for name, rule in getattr(self, kind)}
        rules |= {"version": self.version, "prior": self.prior, "auto_approve": self.auto_approve}
        at_first = [name for name in NAMES if name != "prior" or is_compensation]
        for setting, rule in rules.items():
            known = at_first if setting == "auto_approve" else [*NAMES, "code", "headers", "body"]
            if rule and (strange := expressions.names_in(rule) - set(known)):
                yield f"{setting} knows {', '.join(known)}, but not {min(strange)}"
        for path in holes(self.templates, "path"):
            if path.startswith("original.") and path.split(".")[1] not in Original.model_fields:
                yield f"original has {', '.join(Original.model_fields)}, but not {path.split('.')[1]}"

    @cached_property
    def asks_by_name(self) -> bool:
        """Its status query speaks of this action alone, and not of any with the same content."""
        used = {*holes([self.status, self.headers], "path"), *expressions.names_in(self.answer.executed or "true")}
        return not used.isdisjoint(("id", "key"))

    @cached_property
    def templates(self) -> list[Any]:
        return [self.call, self.status, self.cancel, self.precondition, self.headers, self.json_body, self.form]

    @cached_property
    def names(self) -> set[str]:
        """The names that its templates use."""
        return {path.partition(".")[0] for path in holes(self.templates, "path")}

    @cached_property
    def sends_version(self) -> bool:
        """The call's own templates carry it. A query that names it puts no condition on the call."""
        return "version" in holes([self.call, self.headers, self.json_body, self.form], "path")

    @cached_property
    def variables(self) -> set[str]:
        return set(holes(self.templates, "variable"))

    @cached_property
    def validator(self) -> jsonschema_rs.Validator | None:
        if self.payload_schema is None:
            return None
        try:
            return jsonschema_rs.validator_for(self.payload_schema, retriever=_no_fetch)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"schema is not a JSON Schema: {str(error).splitlines()[0]}") from None
