"""A backup's layout, which every later release must read.

backup.json    written last, so a folder without it is no backup
SHA256SUMS     every other file, in the form that `sha256sum --check` reads
database.*     see `snapshots`
originals/     as the image store has them
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from cxr_triage.errors import CxrTriageError

MANIFEST = "backup.json"
SUMS = "SHA256SUMS"
ORIGINALS = "originals"
FORMAT = 1

THREADS = 8
FILES_IN_HAND = 256

_LINE = re.compile(r"([0-9a-f]{64})  (database\.\w+|originals(?:/\w[\w.-]*)+)", re.ASCII)

Engine = Literal["sqlite", "postgresql"]
# Told the task's name, and how many of how many files are done.
Progress = Callable[[str, int, int], None]


class Manifest(BaseModel):
    format: int = FORMAT
    release: str
    created_at: datetime
    engine: Engine
    cases: int
    files: int
    sums_sha256: str
    # Files that the record names, and that the image store had already lost.
    lost: list[str]


def digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None


def for_each[Result](
    task: str, names: Sequence[str], work: Callable[[str], Result], progress: Progress
) -> Iterator[tuple[str, Result]]:
    with ThreadPoolExecutor(THREADS) as threads:
        results = threads.map(work, names, buffersize=FILES_IN_HAND)
        for done, pair in enumerate(zip(names, results, strict=True), 1):
            yield pair
            progress(task, done, len(names))


@contextmanager
def naming_file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        raise CxrTriageError("copy_failed", f"{error.strerror or error}{place}.") from None


def read_backup(folder: Path) -> tuple[Manifest, dict[str, str]]:
    """Its manifest, and each file's SHA-256 by its path from the folder."""
    if not (folder / MANIFEST).is_file():
        message = f"{folder} has no {MANIFEST}: it is not a backup, or was never finished."
        raise CxrTriageError("not_a_backup", message)
    try:
        text = (folder / MANIFEST).read_bytes()
        if _Versioned.model_validate_json(text).format > FORMAT:
            raise CxrTriageError("backup_too_new", "A later release made it. Restore it with that.")
        manifest = Manifest.model_validate_json(text)
    except ValidationError:
        raise damaged(MANIFEST) from None
    if digest(folder / SUMS) != manifest.sums_sha256:
        raise damaged(SUMS)
    sums = {}
    with (folder / SUMS).open(errors="replace") as lines:
        for line in lines:
            if not (match := _LINE.fullmatch(line.rstrip("\n"))):
                raise damaged(SUMS)
            sums[match[2]] = match[1]
    return manifest, sums


def verify_files(folder: Path, sums: dict[str, str], progress: Progress) -> None:
    found = for_each("Checking", list(sums), lambda name: digest(folder / name), progress)
    if faulty := [name for name, sha256 in found if sha256 != sums[name]]:
        raise damaged(faulty[0] + (f" (and {len(faulty) - 1} more)" if faulty[1:] else ""))


def damaged(name: str) -> CxrTriageError:
    return CxrTriageError("backup_damaged", f"The backup's {name} is missing or damaged.")


class _Versioned(BaseModel):
    format: int
