"""An upload as it arrives: its files, end to end in one spool, and a list of where each lies."""

import errno
import os
from typing import IO

from cxr_triage.batches.discs import mark_unlisted, skip_system_files
from cxr_triage.batches.entries import Entry
from cxr_triage.batches.zips import is_zip, list_zip, too_many_files
from cxr_triage.cases.intake import MAX_TEXT_LENGTH, storable
from cxr_triage.errors import CxrTriageError
from cxr_triage.imaging import MAX_FILE_BYTES
from cxr_triage.settings import Settings

# Radiographs shrink to a half or a third; a zip bomb, to a thousandth.
MAX_EXPANSION = 100
SPACE_CHECK_BYTES = 64 * 2**20
ADVICE = "Send files or zips in the form field `files` (curl -F files=@PATH), or a zip as the body."


class Upload:
    def __init__(self, spool: IO[bytes], settings: Settings) -> None:
        self.max_bytes = int(settings.max_batch_gib * 2**30)
        self._max_files = settings.max_batch_files
        self._spool = spool
        self._entries: list[Entry] = []
        self._loose: list[Entry] = []
        self._refusals: list[CxrTriageError] = []
        self._name: str | None = None
        self._start = self._end = self._checked = 0
        self._unpacked = self._zipped = self._inflated = 0

    def begin_file(self, name: str | None) -> None:
        self._name = storable(name and name.replace("\\", "/"))
        self._start = self._end

    def write(self, data: bytes | memoryview) -> None:
        self._end += self._spool.write(data)
        if self._end - self._checked > SPACE_CHECK_BYTES:
            self._checked = self._end
            self._check_space(self._end)

    def end_file(self) -> None:
        size = self._end - self._start
        if not size and not self._name:  # What a form sends when no file was chosen.
            return
        whole = Entry(self._name, self._start, size, size)
        if not is_zip(self._name, self._read(self._start, min(size, 4))):
            self._loose.append(whole)
            self._add([whole])
            return
        try:
            members = self._list_zip(size)
        except CxrTriageError as error:
            if error.status == 413:
                raise
            self._refusals.append(error)
            whole.settle("failed", error.code, error.message)
            members = [whole]
        self._spool.seek(self._end)
        self._add(members)

    def finish(self) -> list[Entry]:
        """A bad zip fails alone among other files. With none, its fault is the request's."""
        if not self._entries:
            raise CxrTriageError("missing_file", f"The batch holds no files. {ADVICE}")
        if len(self._refusals) == len(self._entries):
            raise self._refusals[0]
        if self._unpacked > SPACE_CHECK_BYTES:
            self._check_space(self._unpacked)
        skip_system_files(self._entries)
        mark_unlisted(self._read, self._loose)
        return self._entries

    def _list_zip(self, size: int) -> list[Entry]:
        members = list_zip(self._spool, self._start, self._max_files)
        zipped = self._zipped + size
        inflated = self._inflated + sum(member.size for member in members)
        if inflated > max(MAX_FILE_BYTES, MAX_EXPANSION * zipped):
            message = f"The zip would unpack to over {MAX_EXPANSION} times its size."
            raise CxrTriageError("zip_bomb", message)
        self._zipped, self._inflated = zipped, inflated
        mark_unlisted(self._read, members)
        for member in members:
            path = f"{self._name}/{member.name}" if self._name else str(member.name)
            member.name = storable(path[-MAX_TEXT_LENGTH:])
        return members

    def _add(self, entries: list[Entry]) -> None:
        self._entries += entries
        self._unpacked += sum(entry.size for entry in entries if entry.status == "waiting")
        if len(self._entries) > self._max_files:
            raise too_many_files(self._max_files)
        if self._unpacked > self.max_bytes:
            message = f"Unpacked, the batch is over the limit of {self.max_bytes / 2**30:g} GiB."
            raise CxrTriageError("batch_too_large", message, status=413)

    def _read(self, start: int, length: int) -> bytes:
        self._spool.flush()
        return os.pread(self._spool.fileno(), length, start)

    def _check_space(self, needed: int) -> None:
        """Each file is written again as an original, and a full disk would stop every door."""
        disk = os.fstatvfs(self._spool.fileno())
        if disk.f_bavail * disk.f_frsize < needed + SPACE_CHECK_BYTES:
            raise OSError(errno.ENOSPC, "there is too little free space for this batch")
