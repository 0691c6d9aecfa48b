"""A manifest's table as records, from delimited text or a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.spellings import COLUMN_SPELLINGS, fold

SPREADSHEET_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
MAX_MANIFEST_BYTES = 200 * 2**20
_MAX_TITLE_ROWS = 100
# A few accents in file names are too little to tell one code page from the next.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]

Lines = Iterator[tuple[int, list[str]]]


class ManifestError(CxrTriageError):
    """The manifest is at fault. The message may name a patient or a file: show it, never log it."""


def read_records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line below the header: its number, and its cells by the manifest's column names."""
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        message = f"{path} is larger than a manifest's limit of {MAX_MANIFEST_BYTES >> 20} MiB."
        raise ManifestError("manifest_too_large", message)
    is_spreadsheet = path.suffix.lower() in SPREADSHEET_SUFFIXES
    tables = [
        (header, lines)
        for lines in (_sheets(path) if is_spreadsheet else _delimited_readings(path))
        if (header := _skip_to_header(lines))
    ]
    if not tables:
        raise ManifestError(
            "manifest_without_header",
            f"{path} has no header row that names a `path` and a `label` column.",
        )
    if is_spreadsheet and len(tables) > 1:
        raise ManifestError(
            "ambiguous_sheet",
            f"{path} has {len(tables)} sheets with a `path` and a `label` column: join them in "
            "one sheet, with a `split` column if they are splits.",
        )
    header, lines = tables[0]
    columns = _locate_columns(header, path)
    for number, cells in lines:
        if any(cells[len(header) :]):
            raise ManifestError(
                "malformed_manifest",
                f"{path}, line {number}: it has more cells than the header. Put a value that "
                "holds the separator in double quotes.",
            )
        if cells != header:
            yield number, {name: cells[i] for name, i in columns.items() if i < len(cells)}


def _delimited_readings(path: Path) -> list[Lines]:
    """The text split by each separator in turn; only the right one shows a header."""
    text = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS).best()
    if text is None:
        raise ManifestError(
            "malformed_manifest",
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.",
        )
    return [_split_lines(str(text), separator, path) for separator in ",;\t| "]


def _split_lines(text: str, separator: str, path: Path) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise ManifestError("malformed_manifest", f"{path}, line {number}: {error}.") from None


def _sheets(path: Path) -> list[Lines]:
    from python_calamine import CalamineError, CalamineWorkbook

    tells_merges = path.suffix.lower() != ".ods"
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=tells_merges)
                for name in book.sheet_names
            ]
            return [
                _sheet_lines(
                    sheet.to_python(skip_empty_area=False),
                    sheet.merged_cell_ranges if tells_merges else [],
                )
                for sheet in sheets
            ]
    except CalamineError as error:
        message = f"{path} cannot be read as a spreadsheet: {error}."
        raise ManifestError("malformed_manifest", message) from None


def _sheet_lines(
    rows: list[list[Any]], merges: Iterable[tuple[tuple[int, int], tuple[int, int]]]
) -> Lines:
    # A cell merged downwards, such as a patient's beside their studies, holds for each row.
    for (top, column), (bottom, _) in merges:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    for number, values in enumerate(rows, 1):
        # A spreadsheet holds patient 123 as 123.0.
        cells = [
            str(v).removesuffix(".0") if isinstance(v, float) else str(v).strip() for v in values
        ]
        if any(cells):
            yield number, cells


def _column_name(title: str) -> str | None:
    return COLUMN_SPELLINGS.get(fold(title.lower().removesuffix("(years)").lstrip("#")))


def _skip_to_header(lines: Lines) -> list[str] | None:
    for _, cells in islice(lines, _MAX_TITLE_ROWS):
        if {"path", "label"} <= set(map(_column_name, cells)):
            return cells
    return None


def _locate_columns(header: list[str], path: Path) -> dict[str, int]:
    columns = {}
    for name in filter(None, dict.fromkeys(map(_column_name, header))):
        matches = [i for i, title in enumerate(header) if _column_name(title) == name]
        # `label` beside `finding` is plain enough; `diagnosis` beside `finding` is not.
        matches = [i for i in matches if fold(header[i]) == name] or matches
        if len(matches) > 1:
            titles = " and ".join(repr(header[i]) for i in matches)
            raise ManifestError(
                "ambiguous_column",
                f"{path}: columns {titles} could each be the {name}. Name just one `{name}`.",
            )
        columns[name] = matches[0]
    return columns
