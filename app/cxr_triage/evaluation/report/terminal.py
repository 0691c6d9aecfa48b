"""The short summary: each measured target, and each referral score."""

from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cxr_triage.evaluation.baselines import SCORES
from cxr_triage.evaluation.evaluate import Evaluation
from cxr_triage.evaluation.report import wording


def print_summary(evaluation: Evaluation, console: Console) -> None:
    _print_scores(evaluation, console)
    table = _table(f"Model {evaluation.model['id']}")
    table.add_column("Measured", justify="right", no_wrap=True)
    table.add_column("Cases", justify="right", no_wrap=True)
    table.add_column("Target", no_wrap=True)
    table.add_column(no_wrap=True)
    measured = [target for target in evaluation.targets if target.met is not None]
    for on, targets in groupby(measured, key=lambda target: target.on):
        table.add_row(Text(on, "bold"))
        for target in targets:
            table.add_row(
                Text(target.measure),
                wording.percent(target.measured.value, 2),
                f"{target.measured.count}/{target.measured.total}",
                wording.goal(target),
                Text(wording.verdict(target), "green" if target.met else "bold red"),
            )
        table.add_section()
    console.print(table)
    console.print(Text(f"\n{wording.tally(evaluation.targets)}.", "bold"))
    for caution in evaluation.cautions:
        console.print(Text(caution, "yellow"))
    if not all(target.settled for target in measured):
        console.print(Text(wording.UNSETTLED, "dim"))
    if any(target.from_covidx for target in measured):
        console.print(Text(wording.COVIDX_CAUTION, "dim"))
    console.print(Text(evaluation.notice, "dim"))


def _print_scores(evaluation: Evaluation, console: Console) -> None:
    compared = {c.name: c.comparison.scores for c in evaluation.cohorts if c.comparison}
    if not compared:
        return
    table = _table("Area under the risk-coverage curve")
    for name in compared:
        table.add_column(name, justify="right")
    for score in next(iter(compared.values())):
        areas = (wording.percent(scores[score].aurc.value, 2) for scores in compared.values())
        table.add_row(SCORES[score], *areas)
    console.print(table, "")


def _table(title: str) -> Table:
    return Table(title, box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1), show_edge=False)
