"""`counterfoil mcp`."""

import asyncio
from importlib.util import find_spec
from typing import Annotated

import typer

from counterfoil.client import AsyncClient
from counterfoil.errors import SetupError

WAIT_SECONDS = 45  # many hosts cancel a request after a minute


def mcp(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the stdio MCP server.")],
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long a call waits for its approval.")
    ] = WAIT_SECONDS,
    draft: Annotated[bool, typer.Option("--draft", help="Print a first policy for the server, and exit.")] = False,
) -> None:
    """Stand in front of an MCP server, and govern its tools."""
    if not find_spec("mcp"):
        raise SetupError("This command needs the extra: pip install 'counterfoil[mcp]'")
    from counterfoil.mcp import drafting, proxy

    if draft:
        return typer.echo(asyncio.run(drafting.draft_for(command)), nl=False)
    try:
        ledger = AsyncClient()  # from the environment alone: an agent must never act with the local admin's token
    except ValueError as error:
        raise SetupError(f"This command needs COUNTERFOIL_URL and an agent's COUNTERFOIL_TOKEN. {error}") from None
    return asyncio.run(proxy.serve(ledger, command, wait))
