"""Applying a policy to a running ledger, and reading the one in force."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Group

from counterfoil.cli.client import Answer, connected
from counterfoil.cli.finding import POLICY_FILE
from counterfoil.http_client import Api, Problem
from counterfoil.reporting.layout import facts, phrase, table, text

policy = typer.Typer(help="Apply a policy file, or show the policy in force.", no_args_is_help=True)
RIGHTS = ("tools", "approves", "undoes")
ROUTE = ("class", "description", "call", "auto_approve", "precondition", "status", "cancel", "compensation")


@policy.command()
@connected
def apply(api: Api, file: Annotated[Path, typer.Argument(help="The policy, in TOML.")] = POLICY_FILE) -> Answer:
    """Put a policy in force. Approvals that are not claimed yet go back to pending."""
    try:
        toml = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Problem.of("policy_invalid", f"{file}: the file is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise Problem.of("not_found", f"{file}: {error.strerror}", "Name the policy's file.") from None
    try:
        revised = api.post("/v1/policy", {"toml": toml})
    except Problem as problem:
        if problem.body["code"] == "policy_invalid":
            problem.body["detail"] = f"{file}: {problem.body['detail']}"
        raise
    return Answer(revised, text(f"{file} is in force (revision {revised['revision']})."))


@policy.command()
@connected
def show(api: Api) -> Answer:
    """Show the roles and tools in force; --json has every setting."""
    found = api.get("/v1/policy")
    name, roles, tools = (found["policy"][part] for part in ("name", "roles", "tools"))
    rights = [(role, *(phrase(*has[right], between="\n") for right in RIGHTS)) for role, has in roles.items()]
    routes = (
        Group("", text(tool, "bold"), facts((f"  {setting}", settings.get(setting)) for setting in ROUTE))
        for tool, settings in tools.items()
    )
    heading = text(f"Policy {name}, revision {found['revision']}", "bold")
    return Answer(found, Group(heading, "", table(("role", *RIGHTS), rights), *routes))
