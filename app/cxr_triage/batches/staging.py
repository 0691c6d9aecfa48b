"""Uploads that wait to be judged, one file a batch, in the image store where workers see them."""

import os
import shutil
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from sqlalchemy import Connection, select

from cxr_triage.batches.tables import Batch
from cxr_triage.cases.images import reporting_outage, sync
from cxr_triage.cases.record import Record
from cxr_triage.errors import CxrTriageError

# S3 takes an object in at most 10,000 parts.
MAX_PARTS = 9000
MIN_PART_BYTES = 8 * 2**20


def list_staged(connection: Connection) -> list[str]:
    """The files that running batches still need, from the image store's root."""
    batches = connection.scalars(select(Batch.id).where(Batch.status == "running"))
    return [f"staging/{batch_id}" for batch_id in batches]


class Staging:
    def __init__(self, record: Record) -> None:
        self._filesystem = record.images.filesystem
        self._folder = f"{record.images.root}/staging"
        self._data_dir = record.settings.data_dir
        self._is_local = record.images.is_folder

    def open_spool(self, batch_id: str) -> IO[bytes]:
        """A local file: in a folder, the staged file itself."""
        folder = Path(self._folder) if self._is_local else self._data_dir
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._is_local:
            return tempfile.TemporaryFile(dir=folder)
        (folder / batch_id).touch(mode=0o600)
        return (folder / batch_id).open("r+b")

    def keep(self, batch_id: str, spool: IO[bytes]) -> None:
        """Returns once the upload would survive a power cut."""
        with reporting_outage():
            spool.flush()
            if self._is_local:
                os.fsync(spool.fileno())
                sync(Path(self._folder))
                sync(Path(self._folder).parent)
                return
            part = max(MIN_PART_BYTES, spool.seek(0, os.SEEK_END) // MAX_PARTS)
            spool.seek(0)
            with self._filesystem.open(self._path(batch_id), "wb", block_size=part) as staged:
                shutil.copyfileobj(spool, staged)

    def read(self, batch_id: str, start: int, length: int) -> bytes:
        if not length:  # S3 has no empty range.
            return b""
        with reporting_outage(), suppress(FileNotFoundError):
            data: bytes = self._filesystem.cat_file(
                self._path(batch_id), start=start, end=start + length
            )
            if len(data) == length:
                return data
        message = "The upload is not in the image store that the worker sees. Send the file again."
        raise CxrTriageError("upload_lost", message)

    def discard(self, batch_id: str) -> None:
        with reporting_outage(), suppress(FileNotFoundError):
            self._filesystem.rm_file(self._path(batch_id))

    def list_older(self, than: datetime) -> list[str]:
        """The batch ids of the uploads that were last written before this time."""
        with reporting_outage(), suppress(FileNotFoundError):
            paths = self._filesystem.ls(self._folder, detail=False)
            return [Path(path).name for path in paths if self._filesystem.modified(path) < than]
        return []

    def _path(self, batch_id: str) -> str:
        return f"{self._folder}/{batch_id}"
