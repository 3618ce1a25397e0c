"""`counterfoil demo`."""

from typing import Annotated

import typer


def demo(
    kafka: Annotated[
        str | None, typer.Option(metavar="local[:PORT]|HOST:PORT,...", help="Keep the log on Kafka, not in a file.")
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Leave it running, to be tried by hand.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Put a ledger in front of a small shop, make things go wrong, and show what the shop received."""
    from counterfoil.demo.show import show

    if not show(kafka, keep=keep, as_json=as_json):
        raise typer.Exit(1)
