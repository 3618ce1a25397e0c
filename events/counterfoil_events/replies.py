"""What a target's words amount to. Whatever is not clearly a yes or a no is unknown."""

from dataclasses import dataclass
from typing import Any

from counterfoil_events.commands import Verdict
from counterfoil_events.expressions import FAILED, evaluate, holds
from counterfoil_events.tool import Tool, Verdicts
from counterfoil_events.values import ActionClass, Json, Outcome, Version

MAX_KEPT_BYTES = 256 * 1024  # of a receipt or a prior state
TURNED_DOWN = frozenset({400, 401, 402, 403, 404, 405, 412, 415, 422, 429})


@dataclass(slots=True)
class Reply:
    code: int
    headers: dict[str, str]
    body: Any
    """JSON if it parses, else text, or FAILED if it is too large or is compressed."""

    @property
    def ok(self) -> bool:
        return 200 <= self.code < 300

    def names(self, action: Json) -> Json:
        body = {} if self.body is FAILED else {"body": self.body}
        return action | body | {"code": self.code, "headers": self.headers}

    def field(self, name: str) -> Any:
        return self.body.get(name) if isinstance(self.body, dict) else None


def read_reply(tool: Tool, reply: Reply, action: Json) -> Verdict:
    outcome = _outcome(tool.reply, reply, action, reply.ok and reply.code != 202, reply.code in TURNED_DOWN)
    version = version_in(tool, reply, action) if tool.action_class is ActionClass.REVERSIBLE else None
    return _verdict(tool.reply, reply, action, outcome, f"the target answered {reply.code}", version)


def read_answer(tool: Tool, reply: Reply, action: Json) -> Verdict:
    if not reply.ok:
        return Verdict(outcome=Outcome.UNKNOWN, reason=f"the query was answered {reply.code}", code=reply.code)
    said = reply.field("status")
    outcome = _outcome(tool.answer, reply, action, said == "executed", said == "not_executed")
    words = "neither executed nor not_executed" if outcome is Outcome.UNKNOWN else outcome
    return _verdict(tool.answer, reply, action, outcome, f"the target's answer says {words}", None)


def could_mean(tool: Tool, code: int | None, outcome: Outcome) -> bool:
    """As far as the status code alone can tell. With none, only "nothing was sent" is a verdict."""
    if code is None:
        return outcome is not Outcome.EXECUTED
    if outcome is Outcome.EXECUTED:
        return bool(tool.reply.executed) or (200 <= code < 300 and code != 202)
    return outcome is Outcome.UNKNOWN or bool(tool.reply.not_executed) or code in TURNED_DOWN


def as_reference(value: Any) -> str | None:
    return str(value) if type(value) in (int, str) and len(str(value)) <= 2048 else None


def version_in(tool: Tool, reply: Reply, action: Json) -> Version | None:
    version = evaluate(tool.version, reply.names(action))
    return version if type(version) in (int, str) and len(str(version)) <= 512 else None


def _outcome(rules: Verdicts, reply: Reply, action: Json, usual_yes: bool, usual_no: bool) -> Outcome:
    """An expression replaces the usual rule and outranks the other one, which stands only if it is plainly false."""
    yes, no = usual_yes, usual_no
    if rules.executed or rules.not_executed:
        names = reply.names(action)
        own_yes, own_no = (holds(rule, names) if rule else False for rule in (rules.executed, rules.not_executed))
        yes = own_yes is True if rules.executed else usual_yes and own_no is False
        no = own_no is True if rules.not_executed else usual_no and own_yes is not True
    return Outcome.UNKNOWN if yes == no else Outcome.EXECUTED if yes else Outcome.NOT_EXECUTED


def _verdict(
    rules: Verdicts, reply: Reply, action: Json, outcome: Outcome, reason: str, version: Version | None
) -> Verdict:
    kept = evaluate(rules.keep, reply.names(action)) if rules.keep else reply.body
    kept = None if kept is FAILED else kept
    if outcome is not Outcome.EXECUTED:
        return Verdict(outcome=outcome, reason=reason, code=reply.code, receipt=kept)
    reference = evaluate(rules.reference, reply.names(action)) if rules.reference else reply.field("id")
    reference = as_reference(reference)
    reason += ", in which the reference was not found" if rules.reference and reference is None else ""
    return Verdict(outcome=outcome, reason=reason, code=reply.code, reference=reference, receipt=kept, version=version)
