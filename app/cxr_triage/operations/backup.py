"""A backup of the database and the image store that agree, taken while the service runs.

The files are copied first, which may take hours. A snapshot of the database then names the few
that came since. If one of those has gone again by the time it is read, a later snapshot is taken.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import sqlalchemy as sa

from cxr_triage.accounts.audit import audit
from cxr_triage.batches.staging import list_staged
from cxr_triage.cases.images import ImageStore, make_folder, name_of, sync, write_through
from cxr_triage.cases.tables import Case, Original
from cxr_triage.database import Database, StoreUnavailableError, now
from cxr_triage.errors import CxrTriageError
from cxr_triage.lifecycle.shelf import list_bundle_files
from cxr_triage.operations.backup_folder import (
    MANIFEST,
    ORIGINALS,
    SUMS,
    Engine,
    Manifest,
    Progress,
    digest,
    for_each,
    naming_file_errors,
)
from cxr_triage.operations.snapshots import DUMP_NAMES, dump_snapshot, open_snapshot

BACKUP_ACTION = "backup.created"
MAX_SNAPSHOTS = 20


def list_needed_files(connection: sa.Connection) -> dict[str, str | None]:
    """What the record expects in the image store, each with its SHA-256 if the record has that."""
    # The uploads first, since each is deleted when its batch ends.
    needed: dict[str, str | None] = dict.fromkeys(list_staged(connection))
    needed |= list_bundle_files(connection)
    originals = connection.scalars(sa.select(Original.sha256))
    return needed | {name_of(sha256): sha256 for sha256 in originals}


def create_backup(
    database: Database, images: ImageStore, folder: Path, earlier: Path | None, progress: Progress
) -> Manifest:
    """Files that an `earlier` backup has intact are hard links to it, and take no more space."""
    with naming_file_errors():
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            folder.mkdir(mode=0o700)
        except FileExistsError:
            message = f"{folder} exists, and a backup overwrites nothing. Name a new folder."
            raise CxrTriageError("backup_exists", message) from None
        try:
            manifest = _fill(folder, database, _Copier(images, folder, earlier, progress))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    with suppress(StoreUnavailableError), database.writing() as session:  # Its disk may be full.
        audit(session, "cli", BACKUP_ACTION, detail=f"{manifest.cases} cases")
    return manifest


class _Copier:
    def __init__(
        self, images: ImageStore, folder: Path, earlier: Path | None, progress: Progress
    ) -> None:
        self.images = images
        self.root = folder / ORIGINALS
        self.earlier = earlier and earlier / ORIGINALS
        self.progress = progress
        self.copied: dict[str, str] = {}
        self.root.mkdir(mode=0o700)

    def match(self, needed: dict[str, str | None]) -> set[str]:
        """Make the backup hold just these files. Returns those that the store does not have."""
        for name in self.copied.keys() - needed.keys():
            (self.root / name).unlink()
            del self.copied[name]
        new = [name for name in needed if name not in self.copied]
        copies = for_each(
            "Copying", new, lambda name: self._copy(name, needed[name]), self.progress
        )
        self.copied.update((name, sha256) for name, sha256 in copies if sha256)
        return needed.keys() - self.copied.keys()

    def _copy(self, name: str, expected: str | None) -> str | None:
        path = self.root / name
        make_folder(path.parent)
        if self.earlier and expected and digest(self.earlier / name) == expected:
            with suppress(OSError):  # It is on another file system.
                path.hardlink_to(self.earlier / name)
                return expected
        with suppress(FileNotFoundError):
            sha256 = _write(path, self.images.stream(name))
            if expected in (None, sha256):
                return sha256
        path.unlink()
        return None


def _fill(folder: Path, database: Database, copier: _Copier) -> Manifest:
    engine: Engine = "sqlite" if database.is_sqlite else "postgresql"
    dump = folder / DUMP_NAMES[engine]
    with open_snapshot(database) as snapshot:
        needed = list_needed_files(snapshot)
    lost = copier.match(needed)
    for _ in range(MAX_SNAPSHOTS):
        with open_snapshot(database) as snapshot:
            created_at = now()
            lost, lost_before = copier.match(list_needed_files(snapshot)), lost
            if lost <= lost_before:
                cases = snapshot.execute(sa.select(sa.func.count(Case.id))).scalar_one()
                dump_snapshot(database, snapshot, dump)
                break
    else:
        message = "Files are being erased faster than they can be copied. Try again later."
        raise CxrTriageError("store_changing", message)

    lines = [f"{digest(dump)}  {dump.name}\n"]
    lines += (f"{sha256}  {ORIGINALS}/{name}\n" for name, sha256 in sorted(copier.copied.items()))
    sums_sha256 = _write(folder / SUMS, map(str.encode, lines))
    manifest = Manifest(
        release=version("cxr-triage"),
        created_at=created_at,
        engine=engine,
        cases=cases,
        files=len(copier.copied),
        sums_sha256=sums_sha256,
        lost=sorted(lost),
    )
    for subfolder, _, _ in os.walk(folder):
        sync(Path(subfolder))
    _write(folder / MANIFEST, [manifest.model_dump_json(indent=2).encode()])
    sync(folder)
    sync(folder.parent)
    return manifest


def _write(path: Path, chunks: Iterable[bytes]) -> str:
    """The SHA-256 of the new file, once it has been synced and read back."""
    written = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            written.update(chunk)
            yield chunk

    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        write_through(file, hashed())
    if digest(path) != written.hexdigest():
        raise CxrTriageError("copy_failed", f"{path} does not read back as it was written.")
    return written.hexdigest()
