"""`counterfoil check`."""

import asyncio
import json
import os
from pathlib import Path
from typing import Annotated

import httpx
import typer

from counterfoil.checking.trial import Finding, Sandbox, Trial
from counterfoil.cli.finding import POLICY_FILE
from counterfoil.cli.options import AsJson
from counterfoil.reporting.layout import facts, phrase, show, table, text
from counterfoil.running.policy_file import PolicyFile
from counterfoil_events import explaining, strict_json
from counterfoil_events.policy import Policy
from counterfoil_events.proposal import Proposal
from counterfoil_events.values import Json

MARKS = {True: text("ok", "green"), False: text("NO", "bold red"), None: text("not tried", "yellow")}


def check(
    config: Annotated[Path, typer.Argument(help="The policy.", envvar="COUNTERFOIL_CONFIG")] = POLICY_FILE,
    sample: Annotated[
        typer.FileBinaryRead | None, typer.Option(metavar="FILE|-", help="A proposal to try. It has real effects.")
    ] = None,
    sandbox: Annotated[str | None, typer.Option(metavar="URL", help="The server that gets the sample's calls.")] = None,
    as_json: AsJson = False,
) -> None:
    """Explain each tool's route, and say which could stay unknown. With a sample, try one on a sandbox."""
    policy = PolicyFile(config).policy
    if (sample is None) != (sandbox is None):
        raise typer.BadParameter("give --sample and --sandbox together")
    if sample is None or sandbox is None:
        return _explain(policy, as_json)
    given = strict_json.loads(sample.read())
    proposal = strict_json.validate(Proposal, {"key": "check"} | given if isinstance(given, dict) else given)
    findings = asyncio.run(_try(policy, proposal, _origin(sandbox)))
    holds = all(finding.holds is not False for finding in findings)
    if as_json:
        typer.echo(json.dumps({"ok": holds, "findings": [finding._asdict() for finding in findings]}, indent=2))
    else:
        show(
            table(("", "claim", "seen"), [(MARKS[each.holds], each.claim, each.seen) for each in findings], whole=[""])
        )
    raise typer.Exit(0 if holds else 1)


def _origin(sandbox: str) -> httpx.URL:
    try:
        url = httpx.URL(sandbox)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.raw_path != b"/":
        raise typer.BadParameter("--sandbox takes a scheme, a host and a port, as in http://127.0.0.1:9000")
    return url


async def _try(policy: Policy, proposal: Proposal, url: httpx.URL) -> list[Finding]:
    tool = policy.tools.get(proposal.tool)
    tried = {name: each for name, each in policy.tools.items() if name in (proposal.tool, tool and tool.compensation)}
    policy.model_copy(update={"tools": tried}).must_have(os.environ)
    async with Sandbox(url) as sandbox:
        return [finding async for finding in Trial(policy, sandbox).run(proposal)]


def _explain(policy: Policy, as_json: bool) -> None:
    tools = {name: _about(policy, name) for name in policy.tools}
    if as_json:
        return typer.echo(json.dumps({"tools": tools}, indent=2))
    for name, about in tools.items():
        show(text(name, "bold"))
        rows = {
            "class": f"{about['class']}. {explaining.CLASSES[about['class']]}",
            "route": about["route"],
            "proposed by": phrase(*about["proposed_by"]),
            "approved by": phrase(*about["approved_by"]),
            "undone by": about["compensation"]
            and f"{about['compensation']}, for {', '.join(about['undone_by']) or 'no role'}",
            "lost reply": about["lost_reply"],
            "unknown for ever": about["could_stay_unknown"] and text(about["could_stay_unknown"], "yellow"),
        }
        show(facts((f"  {label}", value) for label, value in rows.items()))
        show(text(""))
    if not tools:
        return show(text("This policy declares no tool, so every proposal is refused.", "bold"))
    risky = [name for name, about in tools.items() if about["could_stay_unknown"]]
    return show(text(f"Could be left unknown for ever: {', '.join(risky) or 'none'}.", "bold"))


def _about(policy: Policy, name: str) -> Json:
    tool = policy.tools[name]
    roles = {
        right: [role for role, has in policy.roles.items() if name in getattr(has, right)]
        for right in ("tools", "approves", "undoes")
    }
    route = explaining.route(tool)
    if undoes := [other for other, declared in policy.tools.items() if declared.compensation == name]:
        route = f"Undoes {', '.join(undoes)}, at once if a person asks. For anyone else: {route[0].lower()}{route[1:]}"
    elif not roles["tools"]:
        route = "No role has it, so it never runs."
    elif "person" in route and not roles["approves"]:
        route += " No role approves it, so whatever waits will expire."
    return {
        "class": tool.action_class,
        "route": route,
        "proposed_by": roles["tools"],
        "approved_by": roles["approves"],
        "undone_by": roles["undoes"],
        "compensation": tool.compensation,
        "lost_reply": explaining.if_the_reply_is_lost(tool),
        "could_stay_unknown": explaining.why_it_could_stay_unknown(tool),
    }
