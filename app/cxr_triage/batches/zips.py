"""Listing a zip. Nothing is unpacked here, and a member's name is never used as a path."""

import re
import struct
import zipfile
from typing import IO

from cxr_triage.batches.entries import Entry
from cxr_triage.errors import CxrTriageError

# Documents and programs that are zips inside. Their pictures are not radiographs.
_NOT_ARCHIVES = (".jar", ".war", ".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".epub")
_ESCAPES = re.compile(r"^/|^[A-Za-z]:/|(^|/)\.\.(/|$)")
# APPNOTE 4.3.7: a signature, 22 bytes that the directory repeats, and the lengths of two fields.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MEMBER, _DIRECTORY_RECORD, _END = b"PK\3\4", b"PK\1\2", b"PK\5\6"
_ENCRYPTED = 0x1
_DIRECTORY_BYTES_PER_FILE = 512
# The end record is looked for in the last 64 KiB.
_TAIL_BYTES = 2**17


def is_zip(name: str | None, head: bytes) -> bool:
    return head.startswith((_MEMBER, _END)) and not (name or "").lower().endswith(_NOT_ARCHIVES)


def too_many_files(limit: int) -> CxrTriageError:
    message = f"A batch holds at most {limit:,} files. Send them in several."
    return CxrTriageError("too_many_files", message, status=413)


def list_zip(file: IO[bytes], part: int, max_files: int) -> list[Entry]:
    try:
        with zipfile.ZipFile(_BoundedDirectory(file, max_files)) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.header_offset)
            directory = archive.start_dir
        # Otherwise its end is cut off, and zipfile has found the end of another zip.
        if members[0].header_offset if members else directory:
            raise zipfile.BadZipFile
        entries, end = [], 0
        for member in members:
            if member.header_offset < end:
                message = "The zip's files overlap, as only those of a zip bomb do."
                raise CxrTriageError("zip_bomb", message)
            entry = _locate(file, part, member)
            end = entry.start + entry.length
            if not member.filename.endswith(("/", "\\")):
                entries.append(entry)
        if end > directory:
            raise zipfile.BadZipFile
    except zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, struct.error:
        message = "The zip is incomplete or damaged, or is one part of several. Make it again."
        raise CxrTriageError("damaged_zip", message) from None
    return entries


def _locate(file: IO[bytes], part: int, member: zipfile.ZipInfo) -> Entry:
    name = member.filename.replace("\\", "/")
    if _ESCAPES.search(name):
        message = "The zip holds a path that leads out of it, by `..` or from the root."
        raise CxrTriageError("unsafe_zip", message)
    file.seek(member.header_offset)
    signature, *lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
    deflated = member.compress_type == zipfile.ZIP_DEFLATED
    entry = Entry(name, part, start, member.compress_size, member.file_size, deflated, member.CRC)
    if signature != _MEMBER:
        entry.start, entry.length = member.header_offset, 0  # It fails alone, when it is read.
    elif member.flag_bits & _ENCRYPTED:
        entry.settle("failed", "encrypted_zip", "The zip has a password. Make it without one.")
    elif not deflated and member.compress_type != zipfile.ZIP_STORED:
        method = zipfile.compressor_names.get(member.compress_type, "an unknown method")  # type: ignore[attr-defined]
        message = f"The zip is compressed by {method}. Unpack it, or make it again with Deflate."
        entry.settle("failed", "unsupported_zip", message)
    return entry


class _BoundedDirectory:
    """zipfile reads the whole directory at once, and makes an object of each record."""

    def __init__(self, file: IO[bytes], max_files: int) -> None:
        self._file = file
        self._max_files = max_files
        self.seek, self.tell = file.seek, file.tell

    def read(self, size: int = -1, /) -> bytes:
        if size <= self._max_files * _DIRECTORY_BYTES_PER_FILE + _TAIL_BYTES:
            data = self._file.read(size)
            # Folders have records too, and the tail may hold those of other zips.
            if len(data) <= _TAIL_BYTES or data.count(_DIRECTORY_RECORD) <= 2 * self._max_files:
                return data
        raise too_many_files(self._max_files)
