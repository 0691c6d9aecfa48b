"""Putting a backup back: all of it into an empty record, or the files that a record has lost."""

import hashlib
from contextlib import closing
from pathlib import Path

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.images import ImageStore
from cxr_triage.database import Database, naming_failure, open_database, open_existing_database
from cxr_triage.errors import CxrTriageError
from cxr_triage.operations.backup import list_needed_files
from cxr_triage.operations.backup_folder import (
    ORIGINALS,
    Manifest,
    Progress,
    damaged,
    digest,
    for_each,
    naming_file_errors,
    read_backup,
    verify_files,
)
from cxr_triage.operations.snapshots import DUMP_NAMES, check_vacant, load_dump
from cxr_triage.settings import Settings


def check_backup(folder: Path, progress: Progress) -> Manifest:
    with naming_file_errors():
        manifest, sums = read_backup(folder)
        verify_files(folder, sums, progress)
    return manifest


def restore_backup(folder: Path, settings: Settings, progress: Progress) -> Manifest:
    """The database comes last, so a restore that was cut off can simply be run again."""
    with naming_file_errors(), closing(Database(settings)) as database:
        manifest, sums = read_backup(folder)
        if manifest.engine != database.url.get_backend_name():
            raise CxrTriageError(
                "other_engine",
                f"This is a backup of {manifest.engine}, and cannot go into {database.name}. "
                "See CXR_TRIAGE_DATABASE_URL.",
            )
        with naming_failure(database):
            check_vacant(database)
        verify_files(folder, sums, progress)
        names = [name.partition("/")[2] for name in sums if name.startswith(f"{ORIGINALS}/")]
        _put_back(folder, sums, names, ImageStore(settings), progress)
        load_dump(database, folder / DUMP_NAMES[manifest.engine])
    with closing(open_database(settings)) as database, database.writing() as session:
        audit(session, "cli", "backup.restored", detail=f"of {manifest.created_at.isoformat()}")
    return manifest


def mend_store(folder: Path, settings: Settings, progress: Progress) -> int:
    """Put back the files that the record names and has lost. What was erased stays erased."""
    with naming_file_errors(), closing(open_existing_database(settings)) as database:
        _, sums = read_backup(folder)
        with database.reading() as session:
            needed = list_needed_files(session.connection())
        names = [name for name in needed if f"{ORIGINALS}/{name}" in sums]
        mended = _put_back(folder, sums, names, ImageStore(settings), progress)
        with database.writing() as session:
            audit(session, "cli", "originals.mended", detail=f"{mended} files")
    return mended


def _put_back(
    folder: Path, sums: dict[str, str], names: list[str], images: ImageStore, progress: Progress
) -> int:
    def put(name: str) -> bool:
        sha256, path = sums[f"{ORIGINALS}/{name}"], folder / ORIGINALS / name
        if _digest_stored(images, name) == sha256:
            return False
        if digest(path) != sha256:
            raise damaged(f"{ORIGINALS}/{name}")
        images.write(name, path)
        return True

    return sum(written for _, written in for_each("Restoring", names, put, progress))


def _digest_stored(images: ImageStore, name: str) -> str | None:
    stored = hashlib.sha256()
    try:
        for chunk in images.stream(name):
            stored.update(chunk)
    except FileNotFoundError:
        return None
    return stored.hexdigest()
