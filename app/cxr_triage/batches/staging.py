"""Uploads that wait to be judged, in the image store where workers see them.

Each loose file or zip is a part, `staging/BATCH_ID/NUMBER`. In a folder, a loose file's original
is a hard link to its part, so that it is written only once.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from sqlalchemy import Connection, select

from cxr_triage.batches.tables import Batch, BatchFile
from cxr_triage.cases.images import make_folder, reporting_outage, sync
from cxr_triage.cases.record import Record
from cxr_triage.cases.uncached import read_uncached
from cxr_triage.errors import CxrTriageError

FOLDER = "staging"
# S3 takes an object in at most 10,000 pieces.
MAX_PIECES = 9000
MIN_PIECE_BYTES = 8 * 2**20


def list_staged(connection: Connection) -> list[str]:
    """The files that running batches still need, from the image store's root."""
    parts = select(BatchFile.batch_id, BatchFile.part).distinct().join(Batch)
    needed = parts.where(Batch.status == "running", BatchFile.status == "waiting")
    return [f"{FOLDER}/{batch_id}/{part}" for batch_id, part in connection.execute(needed)]


def list_staged_batches(record: Record) -> list[str]:
    with reporting_outage(), suppress(FileNotFoundError):
        paths = record.images.filesystem.ls(f"{record.images.root}/{FOLDER}", detail=False)
        return [Path(path).name for path in paths]
    return []


class Staging:
    def __init__(self, record: Record, batch_id: str) -> None:
        self.is_local = record.images.is_folder
        self._filesystem = record.images.filesystem
        self._folder = f"{record.images.root}/{FOLDER}/{batch_id}"
        self._spool_folder = Path(self._folder) if self.is_local else record.settings.data_dir

    def open_spool(self, part: int) -> IO[bytes]:
        """A local file: in a folder, the part itself."""
        make_folder(self._spool_folder)
        if path := self.find_local(part):
            return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b")
        return tempfile.TemporaryFile(dir=self._spool_folder)

    def find_local(self, part: int) -> Path | None:
        return Path(self._path(part)) if self.is_local else None

    def keep(self, part: int, spool: IO[bytes]) -> None:
        if self.is_local:
            return
        piece = max(MIN_PIECE_BYTES, spool.seek(0, os.SEEK_END) // MAX_PIECES)
        spool.seek(0)
        with (
            reporting_outage(),
            self._filesystem.open(self._path(part), "wb", block_size=piece) as staged,
        ):
            shutil.copyfileobj(spool, staged)

    def close_spool(self, spool: IO[bytes]) -> None:
        """Returns once the content of a part that was kept would survive a power cut."""
        with spool:
            if self.is_local:
                os.fsync(spool.fileno())

    def seal(self) -> None:
        """Returns once the name of each part would survive a power cut, as its content does."""
        if self.is_local:
            for folder in (self._spool_folder, *self._spool_folder.parents[:2]):
                sync(folder)

    def count_free_bytes(self) -> int:
        return shutil.disk_usage(self._spool_folder).free

    def read(self, part: int, start: int, length: int) -> bytes:
        if not length:  # S3 has no empty range.
            return b""
        with reporting_outage(), suppress(FileNotFoundError):
            if path := self.find_local(part):
                data = read_uncached(path, start, length)
            else:
                data = self._filesystem.cat_file(self._path(part), start=start, end=start + length)
            if len(data) == length:
                return data
        message = "The upload is not in the image store that the worker sees. Send the file again."
        raise CxrTriageError("upload_lost", message)

    def discard(self) -> None:
        with reporting_outage(), suppress(FileNotFoundError):
            self._filesystem.rm(self._folder, recursive=True)

    def is_idle_since(self, moment: datetime) -> bool:
        with reporting_outage(), suppress(FileNotFoundError):
            paths = self._filesystem.find(self._folder) + [self._folder] * self.is_local
            return all(self._filesystem.modified(path) < moment for path in paths)
        return False

    def _path(self, part: int) -> str:
        return f"{self._folder}/{part}"
