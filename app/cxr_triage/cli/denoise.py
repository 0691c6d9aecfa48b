"""`cxr-triage denoise`: find wrong labels in a manifest, or among the store's verdicts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cxr_triage.cli import _fitting
from cxr_triage.cli._accounts import ACTOR
from cxr_triage.errors import CxrTriageError
from cxr_triage.learning.recipe import Recipe

if TYPE_CHECKING:
    from collections.abc import Sequence

    from cxr_triage.evaluation.manifest import Row
    from cxr_triage.learning.denoising.checking import Check

app = typer.Typer()


@app.command()
def denoise(
    manifests: Annotated[
        list[Path] | None,
        typer.Argument(metavar="MANIFEST", help="CSV, spreadsheet, or a folder of class folders."),
    ] = None,
    store: Annotated[
        bool, typer.Option("--store", help="Check the service's verdicts, in place of a manifest.")
    ] = False,
    second_read: Annotated[
        bool, typer.Option("--second-read", help="Put the store's suspects on the worklist.")
    ] = False,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Then learn from the labels that are left.")
    ] = False,
    out: Annotated[Path, typer.Option(help="The report's folder.")] = Path("denoised"),
    bundle: Annotated[
        Path | None, typer.Option(help="Whose features to use; by default the shipped model's.")
    ] = None,
    features: Annotated[
        Literal["auto", "bundle", "imagenet"],
        typer.Option(help="auto takes the bundle's, unless it has seen some of the pictures."),
    ] = "auto",
    steps: Annotated[
        int, typer.Option(min=1, help="To retrain on a manifest: for teacher and student each.")
    ] = Recipe.steps,
    referral_rate: _fitting.ReferralRate = None,
    error_bound: _fitting.ErrorBound = None,
    withhold: _fitting.Withhold = None,
    seed: _fitting.Seed = 0,
) -> None:
    """List the labels that are likely wrong, with their pictures; have them read again; retrain."""
    if store == bool(manifests):
        raise typer.BadParameter("Name a manifest or give --store, and not both.")
    if second_read and not store:
        raise typer.BadParameter("--second-read needs --store: a manifest has no worklist.")
    if store and retrain and not second_read:
        raise typer.BadParameter(
            "With --store, --retrain needs --second-read to hold suspects back."
        )
    if (store or not retrain) and (referral_rate, error_bound, withhold) != (None, None, None):
        raise typer.BadParameter("Thresholds are set only with a manifest and --retrain.")
    from cxr_triage.evaluation.fitting.thresholds import Goal
    from cxr_triage.evaluation.report.files import prepare_folder
    from cxr_triage.learning.denoising.checking import check_labels
    from cxr_triage.learning.denoising.report import KEPT
    from cxr_triage.learning.denoising.settling import settle_manifest, settle_store
    from cxr_triage.triage.bundle import load_bundle, require_new_folder

    goal, model = Goal(referral_rate, error_bound, withhold), load_bundle(bundle)
    if retrain:
        _fitting.require_train_extra()

    if manifests:
        rows = _fitting.read_manifests(manifests)
        if (out / KEPT).resolve() in map(Path.resolve, manifests):
            message = f"{out / KEPT} would be replaced by the result. Name another --out."
            raise CxrTriageError("manifest_in_the_way", message)
        if retrain:
            require_new_folder(out / "bundle")
        prepare_folder(out)
        check = check_labels(rows, model, features, seed)
        kept = settle_manifest(check, rows)
        _report(check, kept, out)
        if retrain:
            from cxr_triage.learning.train import train_bundle

            recipe = Recipe(steps=steps, teacher_steps=steps, seed=seed)
            trained, _ = train_bundle(kept, out / "bundle", out / "bundle.run", recipe, goal)
            _fitting.report_bundle(trained, ())
        return

    from cxr_triage.cases.reviewed import lend_rows, list_reviewed, open_store
    from cxr_triage.settings import load_settings

    with open_store(load_settings()) as (database, images):
        prepare_folder(out)
        with database.reading() as session:
            reviewed = list_reviewed(session)
        lent = lend_rows(database, images, reviewed, ACTOR, "case.label_checked")
        check = check_labels(lent, model, features, seed)
        settle_store(check, database, ACTOR, send=second_read)
        _report(check, None, out)
    if retrain:
        from cxr_triage.cli.retrain import retrain as learn_from_verdicts

        learn_from_verdicts(seed=seed)


def _report(check: Check, kept: Sequence[Row] | None, out: Path) -> None:
    from cxr_triage.evaluation.report.files import PAGE
    from cxr_triage.learning.denoising.report import KEPT, SUSPECTS, summarise, write_report

    write_report(check, kept, out)
    _fitting.report_left_out(check.unreadable)
    typer.echo("\n".join(summarise(check)))
    typer.echo(f"Report:   {out / PAGE}\nSuspects: {out / SUSPECTS}")
    if kept is not None:
        typer.echo(f"Manifest: {out / KEPT}")
