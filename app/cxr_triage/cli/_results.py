"""What `predict` and `submit` share: finding the files, and the table of their results."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer

from cxr_triage import NOTICE

Result = dict[str, Any]
OVERLAY_SUFFIX = ".overlay.png"
_ROW = "{}  {:8}  {:9}  {:>10}  {:>6}  {:8}  {}"
_HEADINGS = ("Decision", "Leaning", "Confidence", "Margin", "Priority", "Why")
_WIDEST_NAME = 60


def find_files(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """In name order, without hidden files and our own overlays."""
    try:
        children = sorted(path.iterdir())
    except OSError:
        yield path  # A file; or else reading it will name the cause.
        return
    folder = path.resolve()
    if folder not in above:  # A link back up would never end.
        for child in children:
            if not child.name.startswith(".") and not child.name.endswith(OVERLAY_SUFFIX):
                yield from find_files(child, above | {folder})


def print_table(results: Iterable[Result], names: Iterable[str]) -> None:
    """Each row as soon as its result comes. `names` set the width of the first column."""
    width = min(_WIDEST_NAME, max(map(len, ("File", *names))))
    typer.secho(_ROW.format("File".ljust(width), *_HEADINGS), bold=True)
    for result in results:
        typer.echo(_table_row(result, width))
    typer.secho(NOTICE, dim=True)


def _table_row(result: Result, width: int) -> str:
    # A file's name must not steer the terminal.
    name = "".join(c if c.isprintable() else "?" for c in result["source"]).ljust(width)
    if error := result.get("error"):
        return f"{name}  {typer.style('error   ', fg='red')}  {error['message']} ({error['code']})"
    judged = result["leaning"] is not None
    return _ROW.format(
        name,
        typer.style(f"{result['decision']:8}", fg="green" if result["label"] else "yellow"),
        result["leaning"] or "-",
        f"{min(result['confidence'], 0.999):.1%}" if judged else "-",
        f"{result['margin']:.2f}" if judged else "-",
        result["priority"],
        " ".join(reason["message"] for reason in result["reasons"]),
    ).rstrip()
