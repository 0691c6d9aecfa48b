"""An upload as it arrives: each loose file or zip staged, and a list of the files in them."""

import errno
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

from cxr_triage.batches.discs import mark_unlisted, skip_system_files
from cxr_triage.batches.entries import Entry
from cxr_triage.batches.staging import Staging
from cxr_triage.batches.zips import is_zip, list_zip, too_many_files
from cxr_triage.cases.intake import MAX_TEXT_LENGTH, storable
from cxr_triage.cases.uncached import UncachedWriter
from cxr_triage.errors import CxrTriageError
from cxr_triage.imaging import MAX_FILE_BYTES
from cxr_triage.settings import Settings

# Radiographs shrink to a half or a third; a zip bomb, to a thousandth.
MAX_EXPANSION = 100
SPACE_CHECK_BYTES = 64 * 2**20
# Files are synced while the next ones arrive, and syncs that wait together share one flush.
SYNCS_AT_ONCE = 4
ADVICE = "Send files or zips in the form field `files` (curl -F files=@PATH), or a zip as the body."


class Upload:
    def __init__(self, staging: Staging, settings: Settings) -> None:
        self.max_bytes = int(settings.max_batch_gib * 2**30)
        self._max_files = settings.max_batch_files
        self._staging = staging
        self._entries: list[Entry] = []
        self._loose: list[Entry] = []
        self._refusals: list[CxrTriageError] = []
        self._name: str | None = None
        self._spool: tuple[IO[bytes], UncachedWriter] | None = None
        self._syncer = ThreadPoolExecutor(SYNCS_AT_ONCE, thread_name_prefix="sync")
        self._syncs: deque[Future[None]] = deque()
        self._part = self._size = self._received = self._checked = 0
        self._head = b""
        self._unpacked = self._zipped = self._inflated = 0

    def begin_file(self, name: str | None) -> None:
        self._name = storable(name and name.replace("\\", "/"))
        self._part, self._size, self._head = self._part + 1, 0, b""

    def write(self, data: bytes | memoryview) -> None:
        if self._spool is None:
            file = self._staging.open_spool(self._part)
            self._spool = file, UncachedWriter(file.fileno())
        self._spool[1].write(data)
        self._head += data[: 4 - len(self._head)]
        self._size += len(data)
        self._received += len(data)
        if self._received - self._checked > SPACE_CHECK_BYTES:
            self._checked = self._received
            self._check_space(self._received)

    def end_file(self) -> None:
        if not self._size and not self._name:  # What a form sends when no file was chosen.
            self._close_spool()
            return
        self.write(b"")
        assert self._spool
        file, writer = self._spool
        writer.flush()
        whole = Entry(self._name, self._part, 0, self._size, self._size)
        if is_zip(self._name, self._head):
            self._add(self._open_zip(file, whole))
        else:
            self._loose.append(whole)
            self._add([whole])
        self._staging.keep(self._part, file)
        self._await_syncs(leaving=SYNCS_AT_ONCE - 1)
        self._syncs.append(self._syncer.submit(self._staging.close_spool, file))
        self._spool = None

    def close(self) -> None:
        self._close_spool()
        self._syncer.shutdown(wait=False)

    def _await_syncs(self, leaving: int = 0) -> None:
        while len(self._syncs) > leaving:
            self._syncs.popleft().result()

    def _close_spool(self) -> None:
        if self._spool:
            file, self._spool = self._spool[0], None
            file.close()

    def finish(self) -> list[Entry]:
        """A bad zip fails alone among other files. With none, its fault is the request's."""
        if not self._entries:
            raise CxrTriageError("missing_file", f"The batch holds no files. {ADVICE}")
        if len(self._refusals) == len(self._entries):
            raise self._refusals[0]
        if self._unpacked > SPACE_CHECK_BYTES:
            self._check_space(self._unpacked)
        skip_system_files(self._entries)
        mark_unlisted(self._staging.read, self._loose)
        self._await_syncs()
        self._staging.seal()
        return self._entries

    def _open_zip(self, file: IO[bytes], whole: Entry) -> list[Entry]:
        try:
            return self._list_zip(file)
        except CxrTriageError as error:
            if error.status == 413:
                raise
            self._refusals.append(error)
            whole.settle("failed", error.code, error.message)
            return [whole]

    def _list_zip(self, file: IO[bytes]) -> list[Entry]:
        members = list_zip(file, self._part, self._max_files)
        zipped = self._zipped + self._size
        inflated = self._inflated + sum(member.size for member in members)
        if inflated > max(MAX_FILE_BYTES, MAX_EXPANSION * zipped):
            message = f"The zip would unpack to over {MAX_EXPANSION} times its size."
            raise CxrTriageError("zip_bomb", message)
        self._zipped, self._inflated = zipped, inflated
        mark_unlisted(lambda _, start, length: os.pread(file.fileno(), length, start), members)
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

    def _check_space(self, originals: int) -> None:
        """Those from a zip take room of their own, and a full disk would stop every door."""
        needed = originals if self._staging.is_local else 0
        if self._staging.count_free_bytes() < needed + SPACE_CHECK_BYTES:
            raise OSError(errno.ENOSPC, "there is too little free space for this batch")
