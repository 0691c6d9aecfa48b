"""`cxr-triage destinations`: list the systems that results go to, and test them."""

from typing import TYPE_CHECKING, Annotated

import typer

from cxr_triage.errors import CxrTriageError

if TYPE_CHECKING:
    from cxr_triage.pacs.outbound.destinations import Destination

app = typer.Typer(
    name="destinations", help="List and test the systems that results go to.", no_args_is_help=True
)


def _load() -> tuple[Destination, ...]:
    from cxr_triage.pacs.peers import load_peers
    from cxr_triage.settings import load_settings

    destinations = load_peers(load_settings()).destinations
    if not destinations:
        message = "Set CXR_TRIAGE_PEERS_FILE to a TOML file with a [[destinations]] section."
        raise CxrTriageError("no_destinations", message)
    return destinations


@app.command("list")
def list_() -> None:
    """Check the peers file, and list its destinations."""
    from rich.console import Console
    from rich.table import Table

    table = Table("name", "kind", "address", "takes", "doors", box=None)
    for each in _load():
        takes = "all results" if each.preliminary else "final results"
        table.add_row(each.name, each.kind, each.address, takes, ", ".join(sorted(each.doors)))
    Console(markup=False, emoji=False).print(table)


@app.command()
def test(
    names: Annotated[list[str] | None, typer.Argument(help="Without any, all of them.")] = None,
) -> None:
    """Reach each destination without sending patient data. Exits 1 if any fails."""
    from concurrent.futures import ThreadPoolExecutor

    from cxr_triage.pacs.outbound.deliveries import find_destination

    destinations = _load()
    chosen = [find_destination(destinations, name) for name in names or ()] or destinations
    width, failed = max(len(each.name) for each in chosen), False
    with ThreadPoolExecutor(len(chosen)) as threads:
        for each, (passed, outcome) in zip(chosen, threads.map(_probe, chosen), strict=True):
            typer.secho("ok    " if passed else "FAILED", fg="green" if passed else "red", nl=False)
            typer.echo(f"  {each.name:{width}}  {outcome}")
            failed |= not passed
    raise typer.Exit(int(failed))


def _probe(destination: Destination) -> tuple[bool, str]:
    from cxr_triage.pacs.outbound.channels import probe
    from cxr_triage.pacs.outbound.errors import PeerError

    try:
        return True, probe(destination)
    except PeerError as error:
        return False, error.message + (f" It said: {error.answer[:200]!r}" if error.answer else "")
    except AttributeError, LookupError, TypeError, ValueError:
        return False, f"The answer from {destination.address} could not be read."
