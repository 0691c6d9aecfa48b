"""`cxr-triage clusters`: find groups among the reviewed cases, for radiologists to name."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from cxr_triage import NOTICE
from cxr_triage.cli._accounts import ACTOR, print_table
from cxr_triage.cli._models import open_shelf
from cxr_triage.cli._progress import show_progress

if TYPE_CHECKING:
    from cxr_triage.clusters.grouping import Report

app = typer.Typer()


@app.command()
def clusters(
    bundle: Annotated[
        str | None,
        typer.Option(help="A folder, or an id in `models list`; by default the serving bundle."),
    ] = None,
    per_class: Annotated[
        int | None, typer.Option(min=1, max=12, help="The most groups in a class; by default 4.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds k-means.")] = 0,
    replace: Annotated[
        bool, typer.Option("--replace", help="Fit anew even if that loses groups' names.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Group the reviewed cases by how a bundle sees them, and turn on similar cases."""
    from cxr_triage.clusters.fitting import GROUPS_PER_CLASS
    from cxr_triage.clusters.grouping import Grouper
    from cxr_triage.lifecycle.roles import load_serving
    from cxr_triage.triage import Triage

    with open_shelf() as shelf, show_progress() as progress:
        chosen = load_serving(shelf) if bundle is None else shelf.find(bundle)
        grouper = Grouper(shelf.database, shelf.images, Triage(chosen), chosen.id, ACTOR, progress)
        report = grouper.run(per_class or GROUPS_PER_CLASS, seed, replace=replace)
    (_print_json if as_json else _print_report)(report)


def _print_json(report: Report) -> None:
    from cxr_triage.clusters.schemas import GroupView

    document = {
        "model": {"id": report.grouping.model_id},
        "cases": report.cases,
        "patients": report.patients,
        "left_out": report.left_out,
        "groups": [GroupView.model_validate(one).model_dump() for one in report.grouping.groups],
        "held_out": {name: asdict(score) for name, score in report.scores.items()},
        "notice": NOTICE,
    }
    typer.echo(json.dumps(document, indent=2))


def _print_report(report: Report) -> None:
    from cxr_triage.clusters.fitting import MIN_PATIENTS, VERDICTS
    from cxr_triage.triage import CLASSES

    groups = report.grouping.groups
    typer.echo(
        f"Bundle {report.grouping.model_id}: {len(groups)} groups, from {report.cases:,} reviewed "
        f"cases of {report.patients:,} patients.\n"
    )
    rows = []
    for group in groups:
        total = sum(group.verdicts.values())
        shares = (f"{group.verdicts[verdict] / total:.0%}" for verdict in VERDICTS)
        rows.append((group.leaning, group.number, f"{total:,}", *shares))
    print_table(("leans to", "group", "cases", *VERDICTS), rows)
    for label in sorted(set(CLASSES) - {group.leaning for group in groups}):
        typer.echo(f"No group leans to {label}: one needs {MIN_PATIENTS} patients.")
    for cause, count in report.left_out.most_common():
        typer.echo(f"Left out {count:,}: {cause}.")
    typer.echo("\nForetelling the verdict, on patients left out of the fit:\n")
    print_table(
        ("from", "accuracy", "class-balanced", "log loss (lower is better)"),
        (
            (name, f"{one.accuracy:.1%}", f"{one.balanced_accuracy:.1%}", f"{one.log_loss:.3f}")
            for name, one in report.scores.items()
        ),
    )
    typer.echo(f"\nWhile this bundle serves, radiologists name the groups at /groups.\n{NOTICE}")
