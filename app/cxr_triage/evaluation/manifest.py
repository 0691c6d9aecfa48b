"""Labelled radiographs, listed in a table or sorted into one folder per class."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cxr_triage.evaluation.locating import Locator
from cxr_triage.evaluation.records import SPREADSHEET_SUFFIXES, ManifestError, read_records
from cxr_triage.evaluation.spellings import (
    BLANKS,
    CHEST_LABELS,
    LABEL_SPELLINGS,
    SEX_SPELLINGS,
    SPLIT_SPELLINGS,
    SPLITS,
    VIEW_SPELLINGS,
    WRONG_PICTURE_LABELS,
    fold,
)
from cxr_triage.imaging import Radiograph, read_file

__all__ = [
    "CHEST_LABELS",
    "DEFAULT_SOURCE",
    "SPLITS",
    "WRONG_PICTURE_LABELS",
    "ManifestError",
    "Row",
    "assign_splits",
    "merge_rows",
    "read_manifest",
    "summarise",
]

DEFAULT_SOURCE = "site"
_NOT_PICTURES = {
    ".csv",
    ".db",
    ".html",
    ".ini",
    ".json",
    ".md",
    ".pdf",
    ".tsv",
    ".txt",
    ".xml",
    *SPREADSHEET_SUFFIXES,
}
_AGE = re.compile(r">?=?\s*(\d+(?:[.,]\d+)?(?:e[+-]?0?\d)?)\s*\+?\s*(?:([ymwd])[a-z/. ]*)?")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_YEARS_IN = {"y": 1, "m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    label: str
    split: str | None = None
    source: str = DEFAULT_SOURCE
    patient: str | None = None
    # Upper case, as in DICOM: "AP", "PA"; "F", "M", "O".
    view: str | None = None
    sex: str | None = None
    # In years.
    age: float | None = None
    lungs: Path | None = None

    @property
    def patient_key(self) -> str:
        """The same for all of one patient's rows. A row without a patient stands alone."""
        return self.patient.casefold() if self.patient else str(self.path)

    def read(self) -> Radiograph:
        return read_file(self.path)


def read_manifest(path: Path) -> list[Row]:
    """The rows of a CSV, a spreadsheet or a folder of class folders, with absolute paths."""
    try:
        rows = merge_rows(_folder_rows(path) if path.is_dir() else _table_rows(path))
    except OSError as error:
        message = f"{error.filename or path} cannot be read: {error.strerror or error}."
        raise ManifestError("unreadable_manifest", message) from None
    if not rows:
        advice = " Give the folder that holds one folder per label." if path.is_dir() else ""
        raise ManifestError("empty_manifest", f"{path} lists no radiographs.{advice}")
    return rows


def merge_rows(rows: Iterable[Row]) -> list[Row]:
    """Each file once. Refuses a file with two labels, and a file or a patient in two splits."""
    files: dict[Path, Row] = {}
    patients: dict[str, str] = {}
    for row in rows:
        first = files.setdefault(row.path.resolve(), row)
        if first.split != row.split:
            raise ManifestError(
                "file_in_two_splits",
                f"{row.path} is in two splits, {first.split or 'none'} and {row.split or 'none'}.",
            )
        if first.label != row.label:
            message = f"{row.path} has two labels, {first.label} and {row.label}."
            raise ManifestError("file_with_two_labels", message)
        if row.split and (split := patients.setdefault(row.patient_key, row.split)) != row.split:
            raise ManifestError(
                "patient_in_two_splits",
                f"Patient {row.patient!r} is in two splits, {split} and {row.split}, which would "
                "flatter the model. Keep all of a patient's radiographs in one.",
            )
    return list(files.values())


def summarise(rows: Iterable[Row]) -> dict[str, dict[str, dict[str, int]]]:
    """Counts by split, then source, then label."""
    summary: dict[str, dict[str, dict[str, int]]] = {}
    counts = Counter((row.split or "all", row.source, row.label) for row in rows)
    for (split, source, label), count in sorted(counts.items()):
        summary.setdefault(split, {}).setdefault(source, {})[label] = count
    return summary


def assign_splits(rows: Sequence[Row], shares: Mapping[str, float], seed: int = 0) -> list[Row]:
    """Give each row without a split one: by patient, and in these shares within each label."""
    splits = {row.patient_key: row.split for row in rows if row.split}
    unplaced: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row.patient_key not in splits:
            unplaced[row.patient_key][row.label] += 1
    patients = sorted(unplaced)
    random.Random(seed).shuffle(patients)

    placed: dict[str, Counter[str]] = {split: Counter() for split in shares if shares[split] > 0}
    for patient in patients:
        labels = unplaced[patient]
        # Sainte-Laguë apportionment: to the split that is furthest behind its share.
        behind = {
            split: sum(n * (counts[label] + n / 2) for label, n in labels.items()) / shares[split]
            for split, counts in placed.items()
        }
        splits[patient] = min(behind, key=behind.__getitem__)
        placed[splits[patient]].update(labels)
    return [row if row.split else replace(row, split=splits[row.patient_key]) for row in rows]


def _table_rows(path: Path) -> Iterator[Row]:
    locator = Locator(path.absolute().parent)
    for line, cells in read_records(path):
        try:
            yield _parse_row(cells, locator)
        except ManifestError as error:
            raise ManifestError(error.code, f"{path}, line {line}: {error.message}") from None


def _parse_row(cells: dict[str, str], locator: Locator) -> Row:
    given = {name: text for name, text in cells.items() if fold(text) not in BLANKS}
    for name in ("path", "label"):
        if name not in given:
            raise ManifestError(
                f"missing_{name}", f"it has no {name}. Give one, or delete the line."
            )
    for name, text in given.items():
        if _CONTROL_CHARACTER.search(text):
            message = f"the {name} holds a line break or control character. Is a quote left open?"
            raise ManifestError("malformed_manifest", message)
    label = _choose("label", given["label"], LABEL_SPELLINGS)
    split, view, sex, age, lungs = map(given.get, ("split", "view", "sex", "age", "lungs"))
    return Row(
        path=locator.locate(given["path"]),
        label=label,
        split=_choose("split", split, SPLIT_SPELLINGS) if split else None,
        source=" ".join(given.get("source", DEFAULT_SOURCE).lower().split()),
        patient=given.get("patient"),
        view=VIEW_SPELLINGS.get(fold(view), view).upper() if view else None,
        sex=_choose("sex", sex, SEX_SPELLINGS).upper() if sex else None,
        age=_parse_age(age) if age else None,
        lungs=locator.locate(lungs) if lungs else None,
    )


def _choose(column: str, text: str, spellings: dict[str, str]) -> str:
    if name := spellings.get(fold(text)):
        return name
    choices = ", ".join(dict.fromkeys(spellings.values()))
    message = f"the {column} {text[:80]!r} has no single meaning. Write one of: {choices}."
    raise ManifestError(f"ambiguous_{column}", message)


def _parse_age(text: str) -> float:
    if match := _AGE.fullmatch(" ".join(text.lower().split())):
        return float(match[1].replace(",", ".")) * _YEARS_IN[match[2] or "y"]
    raise ManifestError("ambiguous_age", f"the age {text[:80]!r} is not a number of years.")


def _folder_rows(folder: Path, split: str | None = None) -> Iterator[Row]:
    for child in sorted(folder.absolute().iterdir()):
        if not child.is_dir() or _is_clutter(child.name):
            continue
        if split is None and fold(child.name) in SPLIT_SPELLINGS:
            yield from _folder_rows(child, SPLIT_SPELLINGS[fold(child.name)])
            continue
        # Named only once it is known to hold a picture: it may be an earlier report's folder.
        for file in _pictures(child):
            try:
                yield Row(file, _choose("label", child.name, LABEL_SPELLINGS), split)
            except ManifestError as error:
                raise ManifestError(error.code, f"Folder {child}: {error.message}") from None


def _pictures(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Unlike `rglob`, this follows links to folders, and hides no folder that it may not read."""
    above |= {folder.resolve()}
    for child in sorted(folder.iterdir()):
        if _is_clutter(child.name):
            continue
        if child.is_dir():
            if child.resolve() not in above:
                yield from _pictures(child, above)
        elif child.suffix.lower() not in _NOT_PICTURES:
            yield child


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in {"__macosx", "dicomdir", "masks"}
