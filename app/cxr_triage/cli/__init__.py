"""The `cxr-triage` command. Each public module here is one subcommand and exposes a Typer `app`."""

import importlib
import pkgutil
import sys

import typer

from cxr_triage.errors import CxrTriageError

COMMANDS = [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]


def build_cli(commands: list[str]) -> typer.Typer:
    # Tracebacks without locals, which may hold patient data.
    cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @cli.callback()
    def describe() -> None:
        """Predict a chest radiograph's appearance, or refer it to a radiologist."""

    for name in commands:
        cli.add_typer(importlib.import_module(f"{__name__}.{name}").app)
    return cli


def main() -> None:
    # Only the command that was asked for is imported, so that `predict` starts quickly.
    asked = [name for name in sys.argv[1:2] if name in COMMANDS]
    try:
        build_cli(asked or COMMANDS)()
    except CxrTriageError as error:
        typer.echo(f"Error ({error.code}): {error.message}", err=True)
        raise SystemExit(1) from None
