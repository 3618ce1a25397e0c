"""The command line. Only the module of the command that was typed is imported, so each starts quickly."""

import sys
from importlib import import_module

import typer

from counterfoil.errors import SetupError
from counterfoil.reporting.inert import inert
from counterfoil_events.refusals import Refusal

# Under each heading of --help: a command, and the module that has a function or a group of that name.
HEADINGS = {
    "Start": {"demo": "demo", "init": "starting", "check": "checking", "up": "services", "mcp": "mcp"},
    "Actions": dict.fromkeys(("propose", "list", "evidence", "run"), "actions"),
    "Decide": {"approve": "deciding", "reject": "deciding"},
    "Recover": {"cancel": "recovering", "reconcile": "recovering", "release": "recovering", "undo": "undoing"},
    "Authority": {"grant": "grants", "delegate": "grants", "revoke": "grants", "actor": "actors", "policy": "policies"},
    "Audit": {
        "replay": "replaying",
        **dict.fromkeys(("checkpoint", "export", "verify"), "proving"),
        **dict.fromkeys(("coverage", "review", "report"), "reviewing"),
    },
    "Subscribe": {"subscribe": "subscribing", "schemas": "subscribing"},
    "Operate": {
        "serve": "services",
        "rebuild": "services",
        "move": "moving",
        "acls": "acls",
        "resume": "recovering",
        "admit": "admitting",
    },
}
COMMANDS = {name: (heading, module) for heading, modules in HEADINGS.items() for name, module in modules.items()}


def main() -> None:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="A ledger for the side effects of AI agents.")(lambda: None)
    for name in COMMANDS.keys() & sys.argv[1:2] or COMMANDS:
        heading, module = COMMANDS[name]
        command = getattr(import_module(f"{__name__}.{module}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=heading)
        else:
            app.command(name, rich_help_panel=heading)(command)
    try:
        app(prog_name="counterfoil")
    except Refusal as refusal:
        sys.exit(inert(f"{str(refusal).rstrip('.')}. {refusal.remedy}"))
    except OSError as error:
        sys.exit(inert(f"{error.filename}: {error.strerror}." if error.filename else str(error)))
    except SetupError as error:
        sys.exit(inert(str(error)))
