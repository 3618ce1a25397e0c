"""What an agent asks for, in the short form or in the long form that workflow authors write."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from counterfoil_events.values import ActionClass, Json, Key, Label, Model, Name, Version

TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?:-|$)")
LONG_NAMES = {"runId": "run", "stepId": "step", "actionId": "tool", "normalizedPayload": "payload"}
LONG_FORM = {*LONG_NAMES, "durableReceipt", "unknownState", "approvalBinding"}


def valid_trace(traceparent: object) -> str | None:
    """As the standard asks, one that is malformed is dropped, and fails nothing."""
    found = isinstance(traceparent, str) and TRACEPARENT.match(traceparent.strip())
    return f"00{found[1]}" if found else None


class Precondition(Model):
    record: Label | None = Field(None, validation_alias=AliasChoices("record", "recordId"))
    version: Version | None = None
    """The version that the proposer saw."""


class Proposal(Model):
    key: Key
    """Names one logical operation of one principal, for ever. Defaults to `run:step`."""
    tool: Name
    target: Label | None = None
    payload: Json = Field(default_factory=dict)
    preconditions: tuple[Precondition, ...] = Field((), max_length=16)
    run: Label | None = None
    step: Label | None = None
    on_behalf_of: Name | None = None
    """The person whose authority the action uses."""
    classification: ActionClass | None = None
    """May raise the tool's class, never lower it."""
    compensation: Name | None = None
    """If given, it must be the one that the tool declares."""
    repeat: bool | None = None
    """A second effect with the same content is meant."""
    supersedes: Label | None = None
    """The key or id of a waiting action that this one corrects."""
    traceparent: Annotated[str | None, AfterValidator(valid_trace)] = None
    """W3C trace context, passed on to the target and in the outcome."""

    def traced(self, traceparent: object) -> Self:
        """With the trace of the message that brought it, unless it has its own."""
        trace = None if self.traceparent else valid_trace(traceparent)
        return self.model_copy(update={"traceparent": trace}) if trace else self

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if isinstance(given.get("compensation"), dict) or not LONG_FORM.isdisjoint(given):
            given = _shorten(dict(given))
        if given.get("key") is None and given.get("run") and given.get("step"):
            given = given | {"key": f"{given['run']}:{given['step']}"}
        return given


def _shorten(form: Json) -> Json:
    receipt = form.pop("durableReceipt", None) or {}
    if not isinstance(receipt, dict) or receipt.keys() - {"operationKey", "state"}:
        raise ValueError("durableReceipt: it holds operationKey and state, and nothing else")
    if receipt.get("state", "proposed") != "proposed":
        raise ValueError('durableReceipt.state: it can only be "proposed"; the ledger decides the rest')
    if form.pop("unknownState", "unknown") != "unknown":
        raise ValueError('unknownState: it can only be "unknown"; silence is never evidence')
    if form.pop("approvalBinding", None) is not None:
        raise ValueError("approvalBinding: it can only be null; nobody brings their own approval")
    if isinstance(compensation := form.get("compensation"), dict):
        if compensation.keys() - {"actionId"}:
            raise ValueError("compensation: it holds actionId, and nothing else")
        form["compensation"] = compensation.get("actionId")
    form["durableReceipt.operationKey"] = receipt.get("operationKey")
    for long, short in (LONG_NAMES | {"durableReceipt.operationKey": "key"}).items():
        if (value := form.pop(long, None)) is not None:
            if form.get(short) not in (None, value):
                raise ValueError(f"{long}: it disagrees with {short}; give one of them")
            form[short] = value
    return form
