"""`cxr-triage predict`: judge files, with no server or database."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cxr_triage import NOTICE
from cxr_triage.errors import CxrTriageError

if TYPE_CHECKING:
    from cxr_triage.triage import Triage

app = typer.Typer()

Result = dict[str, Any]
OVERLAY_SUFFIX = ".overlay.png"
_ROW = "{}  {:8}  {:9}  {:>10}  {:>6}  {:8}  {}"
_HEADINGS = ("Decision", "Leaning", "Confidence", "Margin", "Priority", "Why")
_WIDEST_NAME = 60


@app.command()
def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    as_json: Annotated[bool, typer.Option("--json", help="One JSON line a file.")] = False,
    overlays: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each Grad-CAM++ overlay here.")
    ] = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The model; by default the shipped one.")
    ] = None,
) -> None:
    """Predict or refer each radiograph. Exits 1 if a file could not be read."""
    from cxr_triage.allocator import tune_allocator

    os.umask(0o077)
    tune_allocator()

    from cxr_triage.parallel import map_in_order
    from cxr_triage.triage import Triage, load_bundle

    files = [file for path in paths for file in _find_files(path)]
    if not files:
        raise CxrTriageError("no_files", "The folders hold no files.")
    triage = Triage(load_bundle(bundle))
    jobs = zip(files, _name_overlays(files, overlays), strict=True)

    failed = False
    width = min(_WIDEST_NAME, max(len("File"), *(len(str(file)) for file in files)))
    if not as_json:
        typer.secho(_ROW.format("File".ljust(width), *_HEADINGS), bold=True)
    for result in map_in_order(lambda job: _judge(triage, *job), jobs):
        failed |= "error" in result
        typer.echo(json.dumps(result) if as_json else _table_row(result, width))
    if not as_json:
        typer.secho(NOTICE, dim=True)
    raise typer.Exit(int(failed))


def _find_files(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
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
                yield from _find_files(child, above | {folder})


def _name_overlays(files: Sequence[Path], folder: Path | None) -> Iterator[Path | None]:
    """Archives repeat names such as IM0001 in every folder, so namesakes are numbered."""
    last_numbers: dict[str, int] = {}
    for file in files:
        name = stem = os.fsdecode(os.fsencode(file.name)[:200])
        while name.casefold() in last_numbers:
            last_numbers[stem.casefold()] += 1
            name = f"{stem}-{last_numbers[stem.casefold()]}"
        last_numbers[name.casefold()] = 1
        yield folder and folder / f"{name}{OVERLAY_SUFFIX}"


def _judge(triage: "Triage", file: Path, overlay: Path | None) -> Result:
    from cxr_triage.imaging import ImageError, read_file
    from cxr_triage.triage import render_overlay

    try:
        radiograph = read_file(file)
    except ImageError as error:
        return {"source": str(file), "error": {"code": error.code, "message": error.message}}
    assessment = triage.assess(radiograph)
    result = {"source": str(file), **assessment.decision.to_json()}
    if overlay is None:
        return result
    picture = render_overlay(radiograph.pixels, assessment.saliency, assessment.extent)
    try:
        overlay.parent.mkdir(parents=True, exist_ok=True)
        overlay.write_bytes(picture)
    except OSError as error:
        message = f"Cannot write to {overlay.parent}: {error.strerror}."
        raise CxrTriageError("overlay_not_written", message) from None
    return {**result, "overlay": str(overlay)}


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
