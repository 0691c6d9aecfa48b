"""A file's place in a staged upload, and reading it from there."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

from cxr_triage.batches.tables import BatchFile
from cxr_triage.imaging import ImageError

# Takes a part, a start and a length.
ReadRange = Callable[[int, int, int], bytes]


@dataclass(slots=True)
class Entry:
    """A `BatchFile` before it is stored."""

    name: str | None
    part: int
    start: int
    length: int
    size: int
    deflated: bool = False
    crc32: int | None = None
    unlisted: bool = False
    status: str = "waiting"
    code: str | None = None
    message: str | None = None

    def settle(self, status: str, code: str, message: str) -> None:
        self.status, self.code, self.message = status, code, message


def read_entry(read: ReadRange, entry: Entry | BatchFile, limit: int) -> bytes:
    """Its first `limit` bytes. Never inflates past those, whatever the zip's directory claims."""
    wanted = min(entry.size, limit)
    # Deflate adds at most an eighth to what it cannot shrink.
    data = read(entry.part, entry.start, min(entry.length, wanted + wanted // 8 + 1024))
    try:
        if entry.deflated:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, wanted + 1)
        if wanted < entry.size:
            return data[:wanted]
        if len(data) == entry.size and (entry.crc32 is None or entry.crc32 == zlib.crc32(data)):
            return data
    except zlib.error:
        pass
    raise ImageError("damaged_zip", "The file is damaged inside its zip. Make the zip again.")
