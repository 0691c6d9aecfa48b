"""`cxr-triage predict`: judge files, with no server or database."""

import json
import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cxr_triage.cli._results import OVERLAY_SUFFIX, Result, find_files, print_table
from cxr_triage.errors import CxrTriageError

if TYPE_CHECKING:
    from cxr_triage.triage import Triage

app = typer.Typer()


@app.command()
def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Files or folders.")],
    as_json: Annotated[bool, typer.Option("--json", help="One JSON line a file.")] = False,
    overlays: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each Grad-CAM++ overlay here.")
    ] = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The model; by default the shipped one.")
    ] = None,
) -> None:
    """Predict or refer each radiograph. Exits 1 if a file could not be read."""
    from cxr_triage.allocator import loading, tune_allocator

    os.umask(0o077)
    tune_allocator()

    files = [file for path in paths for file in find_files(path)]
    if not files:
        raise CxrTriageError("no_files", "The folders hold no files.")
    with loading():
        from cxr_triage.parallel import map_in_order
        from cxr_triage.triage import Triage, load_bundle

        triage = Triage(load_bundle(bundle))
        jobs = zip(files, _name_overlays(files, overlays), strict=True)
        results = map_in_order(lambda job: _judge(triage, *job), jobs)
        first = next(results)  # It imports its format's decoder.

    failed = False

    def judge_all() -> Iterator[Result]:
        nonlocal failed
        for result in chain([first], results):
            failed |= "error" in result
            yield result

    if as_json:
        for result in judge_all():
            typer.echo(json.dumps(result))
    else:
        print_table(judge_all(), map(str, files))
    raise typer.Exit(int(failed))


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


def _judge(triage: Triage, file: Path, overlay: Path | None) -> Result:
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
