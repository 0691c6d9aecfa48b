"""`cxr-triage retrain`: a better model from the store's verdicts with its proof, or none."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cxr_triage.cli import _fitting
from cxr_triage.cli._accounts import ACTOR
from cxr_triage.cli._models import compare_with_progress, open_shelf, print_comparison
from cxr_triage.errors import CxrTriageError

if TYPE_CHECKING:
    from cxr_triage.lifecycle.shelf import Shelf
    from cxr_triage.triage import Bundle

app = typer.Typer()


@app.command()
def retrain(
    out: Annotated[
        Path | None, typer.Option(help="Also keep the new bundle here, whatever the finding.")
    ] = None,
    seed: _fitting.Seed = 0,
) -> None:
    """Learn from the verdicts. A provably better model becomes the candidate; otherwise exit 1."""
    _fitting.require_train_extra()
    from cxr_triage.lifecycle.roles import add_candidate, load_serving
    from cxr_triage.lifecycle.tables import Trial
    from cxr_triage.lifecycle.trials import record_trial
    from cxr_triage.triage.bundle import require_new_folder

    if out:
        require_new_folder(out)
    with open_shelf() as shelf, tempfile.TemporaryDirectory() as scratch:
        serving = load_serving(shelf)
        bundle = _learn(shelf, serving, out or Path(scratch, "bundle"), seed)
        comparison = compare_with_progress(shelf, serving, bundle)
        if comparison.finding == "better":
            add_candidate(shelf, bundle, ACTOR)
        elif comparison.finding == "undecided":
            shelf.put(bundle, ACTOR)
        if comparison.finding in ("better", "undecided"):
            trial = Trial(
                asked_by=ACTOR, promotes=False, serving_id=serving.id, candidate_id=bundle.id
            )
            record_trial(shelf.database, trial, comparison)
    print_comparison(comparison)
    if comparison.finding == "undecided":
        raise CxrTriageError(
            "no_better_model",
            f"No model is proven better, and {serving.id} still serves. To gather more proof, "
            f"run the new one in shadow: `cxr-triage models add {bundle.id}`.",
        )
    if comparison.finding != "better":
        message = f"These verdicts give no better model, and {serving.id} still serves."
        raise CxrTriageError("no_better_model", message)
    typer.echo(f"{bundle.id} now runs in shadow. To serve it: `cxr-triage models promote`.")


def _learn(shelf: Shelf, serving: Bundle, out: Path, seed: int) -> Bundle:
    from cxr_triage.cases.reviewed import FAULTS, lend_rows, list_reviewed
    from cxr_triage.learning.tuning.retrain import hold_back, retrain_bundle
    from cxr_triage.lifecycle.comparing import MAX_REVIEWED

    with shelf.database.reading() as session:
        reviewed = list_reviewed(session, MAX_REVIEWED)
    for fault, count in Counter(case.fault for case in reviewed).items():
        if fault:
            typer.echo(f"Not learning from {count:,}, where {FAULTS[fault]}.", err=True)
    sound = [case for case in reviewed if case.fault is None]
    held = hold_back(sound)
    teaching = [case for case in sound if case.patient not in held]
    typer.echo(
        f"Of {len(reviewed):,} reviewed cases, {len(teaching):,} teach, and those of "
        f"{len(held):,} patients are held back for the proof."
    )
    rows = lend_rows(shelf.database, shelf.images, teaching, ACTOR, "case.trained_on")
    tuned = retrain_bundle(rows, serving, out, seed)
    _fitting.report_tuning(tuned)
    return tuned.bundle
