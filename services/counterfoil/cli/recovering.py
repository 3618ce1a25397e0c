"""Cancelling, and clearing what is stuck."""

from typing import Annotated

import typer

from counterfoil.cli import exits
from counterfoil.cli.client import Action, Answer, Principal, Wait, connected
from counterfoil.http_client import Api
from counterfoil.reporting import show_actions
from counterfoil.reporting.layout import text
from counterfoil.reporting.show_evidence import three_layers
from counterfoil_events.values import Json, ReleaseReason

Note = Annotated[str, typer.Option(help="What you checked, for the record: 8 to 500 characters.")]


@connected
def cancel(
    api: Api,
    action: Action,
    ahead: Annotated[bool, typer.Option("--ahead", help="Cancel this key even if it is not proposed yet.")] = False,
    principal: Principal = None,
    wait: Wait = 0,
) -> Answer:
    """Withdraw an action, or ask its call to stop. Asking does not prove that nothing landed."""
    if ahead:
        cancelled = api.post("/v1/cancellations", {"key": action, "on_behalf_of": principal}, wait=wait)
    else:
        cancelled = api.post(f"{api.path_of(action, principal)}/cancel", wait=wait)
    return _with_evidence(api, cancelled, exits.of_cancel(cancelled))


@connected
def reconcile(
    api: Api,
    action: Action,
    todays_policy: Annotated[
        bool, typer.Option("--todays-policy", help="Ask as today's policy says, not the claim's. For admins.")
    ] = False,
    principal: Principal = None,
    wait: Wait = 30,
) -> Answer:
    """Ask the target, once, what became of an action."""
    asked = api.post(f"{api.path_of(action, principal)}/reconcile", {"todays_policy": todays_policy}, wait=wait)
    return _with_evidence(api, asked, exits.of_action(asked))


def _with_evidence(api: Api, action: Json, code: exits.Exit) -> Answer:
    """While the outcome is unknown, the layers say why."""
    if code is not exits.Exit.UNKNOWN:
        return Answer(action, show_actions.one(action), code)
    return Answer(action, three_layers(api.get(f"/v1/actions/{action['id']}/evidence")), code)


@connected
def release(
    api: Api,
    action: Action,
    note: Note,
    reason: Annotated[ReleaseReason, typer.Option(case_sensitive=False, help="The record must support it.")],
    evidence: Annotated[str | None, typer.Option(help="Where to find what checked_elsewhere checked.")] = None,
    principal: Principal = None,
) -> Answer:
    """Close a stuck claim. Its outcome stays unknown, and its key never runs again."""
    closed = api.post(
        f"{api.path_of(action, principal)}/release", {"note": note, "reason": reason, "evidence": evidence}
    )
    return Answer(closed, show_actions.one(closed))


@connected
def resume(api: Api, note: Note) -> Answer:
    """Let a ledger whose log came back shorter work again."""
    again = "Revocations, withdrawals of tokens and changes of policy that were lost are undone: make them again now."
    revised = api.post("/v1/resumptions", {"note": note})
    return Answer(revised, text(f"The ledger takes work (revision {revised['revision']}). {again}"))
