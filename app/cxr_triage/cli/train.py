from pathlib import Path
from typing import Annotated

import typer

from cxr_triage.cli import _fitting
from cxr_triage.learning.recipe import Recipe

app = typer.Typer()


@app.command()
def train(
    manifests: _fitting.Manifests,
    out: _fitting.Out = Path("trained-bundle"),
    run_dir: Annotated[
        Path | None, typer.Option(help="Where checkpoints go; by default OUT.run.")
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option("--from", help="Go on from this bundle, in place of pretrained weights."),
    ] = None,
    pretrained: Annotated[
        Path | None,
        typer.Option(help="Start from the encoder that `pretrain` left in this folder."),
    ] = None,
    frozen: Annotated[
        bool, typer.Option("--frozen", help="Train the heads alone, on a fixed backbone.")
    ] = False,
    backbone: Annotated[str, typer.Option(help="A timm model's name.")] = Recipe.backbone,
    steps: Annotated[int, typer.Option(min=1)] = Recipe.steps,
    teacher: Annotated[str, typer.Option(help="A timm model's name.")] = Recipe.teacher,
    teacher_steps: Annotated[
        int, typer.Option(min=0, help="0 trains without a teacher.")
    ] = Recipe.teacher_steps,
    lung_steps: Annotated[int, typer.Option(min=1)] = Recipe.lung_steps,
    batch_size: Annotated[int, typer.Option(min=8)] = Recipe.batch_size,
    noisy_source: Annotated[
        list[str] | None, typer.Option(help="A source whose labels count for less. Repeatable.")
    ] = None,
    referral_rate: _fitting.ReferralRate = None,
    error_bound: _fitting.ErrorBound = None,
    withhold: _fitting.Withhold = None,
    seed: _fitting.Seed = Recipe.seed,
) -> None:
    """Train a network and write a finished bundle. The same command again resumes the run."""
    if start and pretrained:
        raise typer.BadParameter("Give --from or --pretrained, and not both.")
    _fitting.require_train_extra()
    from cxr_triage.evaluation.fitting.thresholds import Goal
    from cxr_triage.learning.pretrained import name_backbone
    from cxr_triage.learning.train import train_bundle
    from cxr_triage.triage import load_bundle

    parent = load_bundle(start) if start else None
    if pretrained:
        backbone = name_backbone(pretrained)
    recipe = Recipe(
        backbone=parent.provenance.backbone if parent else backbone,
        steps=steps,
        teacher=teacher,
        teacher_steps=teacher_steps,
        lung_steps=lung_steps,
        batch_size=batch_size,
        noisy_sources=tuple(noisy_source or ()),
        seed=seed,
        pretrained=str(pretrained) if pretrained else None,
        frozen=frozen,
    )
    rows, goal = _fitting.read_manifests(manifests), Goal(referral_rate, error_bound, withhold)
    run_dir = run_dir or Path(f"{out}.run")
    _fitting.report_bundle(*train_bundle(rows, out, run_dir, recipe, goal, parent))
