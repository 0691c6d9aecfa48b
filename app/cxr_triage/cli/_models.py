"""What the commands that compare bundles share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from cxr_triage.cli._accounts import print_table

if TYPE_CHECKING:
    from cxr_triage.lifecycle.comparing import Comparison
    from cxr_triage.lifecycle.judging import Judge, Judged, Stored
    from cxr_triage.lifecycle.shelf import Shelf
    from cxr_triage.triage import Bundle


@contextmanager
def open_shelf() -> Iterator[Shelf]:
    from cxr_triage.cases.reviewed import open_store
    from cxr_triage.lifecycle.shelf import Shelf
    from cxr_triage.settings import load_settings

    settings = load_settings()
    with open_store(settings) as (database, images):
        typer.echo(f"Database: {database.name}", err=True)
        yield Shelf(settings, database, images)


def compare_with_progress(shelf: Shelf, serving: Bundle, candidate: Bundle) -> Comparison:
    from cxr_triage.cli._progress import show_progress
    from cxr_triage.lifecycle.comparing import compare_bundles
    from cxr_triage.parallel import map_in_order
    from cxr_triage.triage import Triage

    def map_shown(judge: Judge, cases: Sequence[Stored]) -> Iterable[Judged | None]:
        for done, judged in enumerate(map_in_order(judge, cases), 1):
            progress("Judging cases", done, len(cases))
            yield judged

    with show_progress() as progress:
        return compare_bundles(shelf, Triage(serving), Triage(candidate), map_shown)


def print_comparison(comparison: Comparison) -> None:
    from cxr_triage.lifecycle import wording

    typer.echo(f"Candidate {comparison.candidate_id} against serving {comparison.serving_id}.")
    typer.echo(f"{wording.describe_cases(comparison)}\n")
    print_table(wording.HEADER, wording.tabulate(comparison))
    typer.echo(f"\n{wording.KEY}\n{comparison.notice}\n\n{wording.conclude(comparison)}")
