"""Every way in which the ledger says no: a stable code, its HTTP status and its remedy."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

CODES: dict[str, tuple[int, str]] = {
    # The request itself.
    "malformed": (400, "Send one JSON object in UTF-8."),
    "invalid": (422, "Correct the field and send it again."),
    "too_large": (413, "Pass a reference to the data, not the data."),
    "unauthenticated": (401, "Use a token that this ledger issued and has not withdrawn."),
    "forbidden": (403, "Ask someone whose role allows it."),
    "not_found": (404, "Check the id or name, and that it is yours to see."),
    "method_not_allowed": (405, "Use a method that /openapi.json lists for this path."),
    "command_id_reused": (409, "Give each command an id of its own."),
    # Actors and policy.
    "actor_exists": (409, "Choose another name, or replace that actor's token."),
    "role_unknown": (422, "Declare the role in the policy first."),
    "last_admin": (409, "Make another actor an admin first."),
    "policy_invalid": (422, "Correct the policy and apply it again."),
    "variable_unset": (422, "Set it where the ledger runs, and start the ledger again."),
    # Proposals.
    "fingerprint_mismatch": (409, "Use a new key for a different operation."),
    "key_in_use": (409, "Ask the principal what became of it."),
    "twin_unresolved": (409, "Wait for the first action, or set repeat to ask a person for a second effect."),
    "limit_reached": (
        429,
        "Nothing was started. Wait until some of them have ended, or cancel those that are not wanted.",
    ),
    "attempts_exhausted": (409, "Stop, and tell a person."),
    "cannot_supersede": (409, "Only an action that still waits can be corrected; look at what became of it."),
    "tool_unknown": (403, "Use a tool that the policy declares, under a new key."),
    "not_granted": (403, "Stop, and ask an admin for a role that has this tool."),
    "grant_revoked": (403, "Stop: an admin took this right away."),
    "not_delegated": (403, "Ask an admin to record the delegation."),
    "token_withdrawn": (403, "Stop: an admin withdrew the proposer's token."),
    "class_lowered": (422, "Leave the class out, or state one that is at least the tool's."),
    "compensation_mismatch": (422, "Leave the compensation out, or name the one that the tool declares."),
    "payload_invalid": (422, "Correct the payload and propose it under a new key."),
    "template_unfilled": (422, "Correct the tool's template, or the proposal under a new key."),
    "precondition_failed": (412, "Read the record again, and propose under a new key if the change still holds."),
    "precondition_unanswerable": (424, "Propose it again when the target answers."),
    "run_undone": (409, "Stop: start a new run if the work is still wanted."),
    # People's decisions.
    "already_decided": (409, "The first decision stands."),
    "digest_mismatch": (409, "Look at the action again, and approve what it says now."),
    "own_action": (403, "Another person must decide."),
    "no_status_query": (409, "Check the target by other means; an admin can then release the claim."),
    "not_stuck": (409, "Only an action whose outcome is unknown can be released."),
    "in_flight": (409, "Wait until the call has ended."),
    "reason_unsupported": (422, "Give a reason that the record supports."),
    "not_executed": (409, "Only an executed action can be undone; reconcile it first if its outcome is unknown."),
    "cannot_undo": (409, "Correct the effect by other means."),
    "version_required": (422, "State the version of the record that you mean to overwrite."),
    # Tools that the caller runs.
    "not_held": (409, "Only the caller that holds an action's claim speaks for its call."),
    # The service.
    "overloaded": (429, "Nothing was recorded. Wait a little, and send it again."),
    "internal": (500, "This is a fault in the ledger; its log of errors has the cause."),
    "unavailable": (503, "It may or may not have been recorded. Sending it again, under the same key, is safe."),
    "log_shortened": (503, "An admin must check what was lost, then run `counterfoil resume`."),
    "layer_behind": (503, "Try again when that projector has caught up."),
}

PATTERN_HINTS = {
    r"[\w.@+-]": "use letters, digits and . @ + - _",
    "[A-Za-z0-9_.-]": "use ASCII letters, digits and . - _",
    r"\x1f": "must be one line of text, and not empty",
}


class Refusal(Exception):
    """Raised by a rule before it records anything. `facts` go on the record beside the code."""

    def __init__(self, code: str, detail: str, **facts: Any) -> None:
        super().__init__(f"{code}: {detail}")
        self.code, self.detail, self.facts = code, detail[:2000], facts
        self.status, self.remedy = CODES[code]

    @property
    def advice(self) -> str:
        """One sentence for the model."""
        if self.status == 429:
            return "Wait: too much is under way and this was not started, so ask again later with the same key."
        if self.status >= 500:
            return "Wait: the ledger could not answer, so ask again with the same key, and do not try it another way."
        remedy = self.remedy.removeprefix("Stop, and ").removeprefix("Stop: ")
        return f"Stop: this was refused and nothing was sent; {remedy[0].lower()}{remedy[1:]}"


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Names each wrong field, and for a misspelt one the nearest that exists."""
    problems = []
    for problem in error.errors()[:5]:
        place = ".".join(str(part) for part in problem["loc"] if part not in ("[key]", "int", "str"))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            near = get_close_matches(str(problem["loc"][-1]).lower(), list(_field_names(model)), n=1)
            message = f"no such field; did you mean {near[0]}?" if near else "no such field; remove it"
        elif problem["type"].endswith("_type") and problem["input"] is None:
            message = "it is needed"
        elif problem["type"] == "string_pattern_mismatch":
            hints = (hint for piece, hint in PATTERN_HINTS.items() if piece in problem["ctx"]["pattern"])
            message = next(hints, message)
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)


def _field_names(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from _field_names(field.annotation)
    for argument in get_args(annotation):
        yield from _field_names(argument)
