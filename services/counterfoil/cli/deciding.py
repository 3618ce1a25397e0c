"""A person's decision on an action that waits."""

from collections.abc import Iterator
from typing import Annotated

import typer

from counterfoil.cli import exits
from counterfoil.cli.client import Action, Answer, Principal, Wait, connected
from counterfoil.cli.exits import Exit
from counterfoil.http_client import Api
from counterfoil.reporting import show_actions
from counterfoil.reporting.inert import inert
from counterfoil.reporting.layout import document, facts, moment, phrase, show, text
from counterfoil_events.values import Json

NO_DIGEST = "none"  # approves nothing, and has the ledger say what was decided


@connected
def approve(
    api: Api,
    action: Action,
    digest: Annotated[str | None, typer.Option(help="Approve only what has this digest, without asking.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve it as it stands, without asking.")] = False,
    principal: Principal = None,
    wait: Wait = 30,
) -> Answer:
    """See exactly what an action will do, and approve it."""
    path = api.path_of(action, principal)
    approved = api.post(f"{path}/approve", {"digest": _show(api, path, yes) if digest is None else digest}, wait=wait)
    return Answer(approved, show_actions.one(approved), exits.of_action(approved))


def _show(api: Api, path: str, yes: bool) -> str:
    """Returns the digest of what the approver saw and agreed to. It writes to stderr, where the question is."""
    if api.get(path)["status"] != "pending":
        return NO_DIGEST
    preview = api.get(f"{path}/preview")
    action = preview["action"]
    if first := preview["twin"]:
        show(text("Approving causes a second effect. This is the first:", "bold yellow"), err=True)
        show(facts([*show_actions.summary(first), ("proposed", moment(first["proposed_at"]))]), err=True)
        show(text(""), err=True)
    bound = [("expires", moment(action["expires_at"])), ("digest", action["digest"])]
    show(
        facts([*show_actions.summary(action), *show_actions.content(action), *_consequences(preview), *bound]), err=True
    )
    show(text(""), err=True)
    if not yes and not _agrees(inert(f"Approve this {action['tool']} for {action['principal']}?")):
        typer.echo("Nothing was approved. A script can give --digest or --yes.", err=True)
        raise typer.Exit(Exit.WAITING)
    return str(action["digest"])


def _consequences(preview: Json) -> Iterator[tuple[str, object]]:
    present = preview["present"]
    yield "description", preview["description"]
    yield "meaning", preview["meaning"]
    if request := preview["request"]:
        headers = (f"{name}: {value}" for name, value in request["headers"].items())
        yield "sends", phrase(f"{request['method']} {request['url']}", *headers, request["body"], between="\n")
    yield "note", preview["note"]
    yield "record now", f"not known: {present['unread']}" if present["unread"] else document(present["state"])
    for change in present["changes"]:
        yield "changes", f"{change['field']}: {change['now'] or 'absent'} -> {change['sent']}"
    for outdated in present["outdated"]:
        yield "outdated", text(outdated, "bold yellow")


def _agrees(question: str) -> bool:
    typer.echo(f"{question} [y/N] ", nl=False, err=True)
    return typer.get_binary_stream("stdin").readline().strip().lower() in (b"y", b"yes")


@connected
def reject(
    api: Api,
    action: Action,
    reason: Annotated[str | None, typer.Option(help="Why; the proposer sees it.")] = None,
    principal: Principal = None,
) -> Answer:
    """Reject an action that waits. Its key is then spent."""
    rejected = api.post(f"{api.path_of(action, principal)}/reject", {"reason": reason})
    return Answer(rejected, show_actions.one(rejected))
