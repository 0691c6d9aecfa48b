"""The report's files, which name and show patients' radiographs and so are their owner's alone."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.evaluate import Evaluation
from cxr_triage.evaluation.report.page import render_page
from cxr_triage.triage import Triage

PAGE, FIGURES = "report.html", "report.json"


def prepare_folder(folder: Path) -> None:
    """Fail before the long part of the work, if the report could not be written after it."""
    with _writing_to(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def write_report(evaluation: Evaluation, triage: Triage, folder: Path) -> None:
    contents = {
        FIGURES: json.dumps(asdict(evaluation), indent=1, allow_nan=False) + "\n",
        PAGE: render_page(evaluation, triage),
    }
    write_files(contents, folder)


def write_files(contents: Mapping[str, str], folder: Path) -> None:
    with _writing_to(folder), tempfile.TemporaryDirectory(dir=folder) as scratch:
        for name, text in contents.items():
            draft = Path(scratch, name)
            draft.touch(mode=0o600)
            # A file's name need not be valid Unicode.
            draft.write_text(text, encoding="utf-8", errors="replace", newline="")
            draft.replace(folder / name)


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"The report cannot be written to {folder}: {error.strerror}."
        raise CxrTriageError("unwritable_folder", message) from None
