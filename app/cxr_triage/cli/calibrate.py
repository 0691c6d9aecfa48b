from pathlib import Path
from typing import Annotated

import typer

from cxr_triage.cli import _fitting

app = typer.Typer()


@app.command()
def calibrate(
    manifests: _fitting.Manifests,
    out: _fitting.Out = Path("calibrated-bundle"),
    bundle: Annotated[
        Path | None, typer.Option(help="The bundle to start from; by default the shipped one.")
    ] = None,
    referral_rate: _fitting.ReferralRate = None,
    error_bound: _fitting.ErrorBound = None,
    withhold: _fitting.Withhold = None,
    seed: _fitting.Seed = 0,
) -> None:
    """Fit centroids and thresholds to a site's labelled studies, and write a new bundle."""
    from cxr_triage.evaluation.fitting.site import calibrate_to_site
    from cxr_triage.evaluation.fitting.thresholds import Goal
    from cxr_triage.triage import CLASS_NAMES, load_bundle

    goal = Goal(referral_rate, error_bound, withhold)
    parent = load_bundle(bundle)
    fit = calibrate_to_site(_fitting.read_manifests(manifests), parent, out, goal, seed)
    _fitting.report_left_out(fit.unreadable, fit.turned_away)
    _fitting.report_bundle(fit.bundle, ())
    before, after = (one.calibration.thresholds.confidence for one in (parent, fit.bundle))
    for label in before:
        if before[label] >= 1 > after[label]:
            typer.echo(
                f"Unlike {parent.id}, this bundle predicts {CLASS_NAMES[label]}. "
                f"To go on referring those chests, add --withhold {label}."
            )
