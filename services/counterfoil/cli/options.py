"""An option that commands of every kind share. It is apart from `client`, which is slow to load."""

from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]
