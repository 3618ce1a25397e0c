"""Writing a first policy."""

import json
import re
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from counterfoil.cli.finding import POLICY_FILE
from counterfoil.errors import SetupError
from counterfoil.folder import default_folder

POLICY = """\
name = "NAME"  # names the ledger's data folder

# Whatever no role grants is refused.
[roles.support]
tools = ["issue_credit"]

[roles.lead]
approves = ["issue_credit"]
undoes = ["issue_credit"]

# The class decides the route: read, idempotent, reversible, compensable or irreversible.
[tools.issue_credit]
class = "compensable"
call = "POST http://127.0.0.1:9000/credits"
# headers = { Authorization = "Bearer ${SHOP_KEY}" }  # read at the call, never logged
schema = { type = "object", required = ["account", "amount"] }
auto_approve = "payload.amount <= 50"  # a larger credit waits for a person
status = "GET http://127.0.0.1:9000/operations/{id}"  # asked when a reply is lost
compensation = "withdraw_credit"

[tools.withdraw_credit]
class = "irreversible"
call = "POST http://127.0.0.1:9000/credits/{original.reference}/withdraw"
"""

NEXT = f"""\
Wrote {POLICY_FILE}. Describe your own tools in it, then start the ledger:

  counterfoil up

In another terminal, in this folder, give an agent and a person their tokens:

  counterfoil actor add support-agent --kind agent --role support
  counterfoil actor add lead --kind person --role lead"""


def init(as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False) -> None:
    """Write a short counterfoil.toml to start from."""
    name = _unused(re.sub(r"[^A-Za-z0-9_]+", "-", Path.cwd().name)[:64].strip("-") or "ledger")
    try:
        with POLICY_FILE.open("x", encoding="utf-8") as file:
            file.write(POLICY.replace("NAME", name))
    except FileExistsError:
        raise SetupError(f"{POLICY_FILE} is already here, and was left as it is. Next: `counterfoil up`.") from None
    typer.echo(json.dumps({"file": str(POLICY_FILE), "name": name}) if as_json else NEXT)


def _unused(stem: str) -> str:
    """Two projects in folders of the same name must not share a ledger."""
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if not default_folder(name).exists())
