"""`cxr-triage models`: try a bundle in shadow, compare it, promote it, and go back."""

from typing import Annotated

import typer

from cxr_triage.cli._accounts import ACTOR, print_table
from cxr_triage.cli._models import compare_with_progress, open_shelf, print_comparison
from cxr_triage.errors import CxrTriageError

app = typer.Typer(name="models", help="Try, promote and roll back bundles.", no_args_is_help=True)

NAMED = "A bundle's folder, or its id in `models list`"
OrCandidate = Annotated[str | None, typer.Argument(help=f"{NAMED}; by default the candidate.")]
SWITCHED = "Within a second, every server and worker judges new cases with it."


@app.command("list")
def list_() -> None:
    """List the store's bundles, and how the candidate does on live cases."""
    from cxr_triage.lifecycle.roles import describe_role, read_state
    from cxr_triage.lifecycle.shadow import count_shadowed
    from cxr_triage.lifecycle.shelf import list_stored
    from cxr_triage.lifecycle.wording import describe_shadow
    from cxr_triage.triage import load_bundle

    with open_shelf() as shelf:
        state = read_state(shelf.database)
        with shelf.database.reading() as session:
            bundles, shadowed = list_stored(session), count_shadowed(session, state)
        rows = [(b.id, describe_role(state, b.id), b.parent_id, b.added_at) for b in bundles]
        print_table(("id", "role", "made from", "added (UTC)"), rows)
        folder = state.serving_id and shelf.load(state.serving_id).folder
    if state.serving_id is None:
        typer.echo("\nThe store gets its first bundle when `cxr-triage serve` starts.")
        return
    typer.echo(f"\nThe serving bundle's folder is {folder}")
    if (shipped := load_bundle().id) not in {bundle.id for bundle in bundles}:
        typer.echo(f"This release ships {shipped}. `cxr-triage models add` puts it on trial.")
    if state.candidate_id:
        typer.echo(describe_shadow(*shadowed))


@app.command()
def add(
    bundle: Annotated[
        str | None, typer.Argument(help=f"{NAMED}; by default the shipped one.")
    ] = None,
) -> None:
    """Copy a bundle into the store as the candidate, which runs in shadow on new cases."""
    from cxr_triage.lifecycle.roles import add_candidate
    from cxr_triage.triage import load_bundle

    with open_shelf() as shelf:
        found = load_bundle() if bundle is None else shelf.find(bundle)
        if add_candidate(shelf, found, ACTOR):
            typer.echo(f"{found.id} is the candidate, and runs in shadow on new cases.")
        else:
            typer.echo(f"{found.id} serves already.")


@app.command()
def compare(
    bundle: OrCandidate = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Compare a bundle with the serving one, on reviewed cases that neither has seen."""
    _run_trial(bundle, promotes=False, as_json=as_json)


@app.command()
def promote(bundle: OrCandidate = None) -> None:
    """Compare a bundle, and let it serve if it is no worse. Otherwise exit 1."""
    _run_trial(bundle, promotes=True)


@app.command()
def rollback() -> None:
    """Serve the previous bundle again, without a comparison. Repeat it to go further back."""
    from cxr_triage.lifecycle.roles import roll_back

    with open_shelf() as shelf:
        typer.echo(f"Rolled back to {roll_back(shelf, ACTOR)}. {SWITCHED}")


@app.command()
def withdraw() -> None:
    """Stop running the candidate in shadow. It stays in the store."""
    from cxr_triage.lifecycle.roles import withdraw_candidate

    with open_shelf() as shelf:
        typer.echo(f"{withdraw_candidate(shelf.database, ACTOR)} is no longer the candidate.")


def _run_trial(name: str | None, *, promotes: bool, as_json: bool = False) -> None:
    from cxr_triage.lifecycle import roles
    from cxr_triage.lifecycle.tables import Trial
    from cxr_triage.lifecycle.trials import record_trial

    with open_shelf() as shelf:
        serving = roles.load_serving(shelf)
        if name is None:
            candidate = shelf.load(roles.require_candidate(roles.read_state(shelf.database)))
        else:
            candidate = shelf.find(name)
        if candidate.id == serving.id:
            raise CxrTriageError("already_serving", f"{serving.id} is the serving bundle.")
        comparison = compare_with_progress(shelf, serving, candidate)
        if name is not None and promotes and comparison.passed:
            roles.add_candidate(shelf, candidate, ACTOR)
        pair = {"serving_id": serving.id, "candidate_id": candidate.id}
        record_trial(shelf.database, Trial(asked_by=ACTOR, promotes=promotes, **pair), comparison)
    if as_json:
        typer.echo(comparison.model_dump_json())
    else:
        print_comparison(comparison)
    if promotes and not comparison.passed:
        raise CxrTriageError("not_proven", f"Nothing was promoted, and {serving.id} still serves.")
    if promotes:
        typer.echo(f"Promoted {candidate.id}. {SWITCHED}")
