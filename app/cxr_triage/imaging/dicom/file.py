"""A DICOM file (PS3.10), parsed up to its pixels and no further."""

import io
import zlib
from typing import NamedTuple

from pydicom.filereader import read_dataset

from cxr_triage.imaging import syntaxes
from cxr_triage.imaging.dicom.attributes import Attributes
from cxr_triage.imaging.errors import truncated
from cxr_triage.imaging.limits import MeteredFile, header_too_large

FLOAT_PIXEL_DATA, PIXEL_DATA = 0x7FE00008, 0x7FE00010
MAX_INFLATED_HEADER = 16 * 2**20


class PixelElement(NamedTuple):
    tag: int
    vr: str | None
    offset: int
    length: int


class DicomFile(NamedTuple):
    attributes: Attributes
    syntax: str
    body: memoryview  # what the pixels' offset counts from, once any deflation is undone
    pixels: PixelElement | None
    cut_short: bool


class InflatingFile(MeteredFile):
    """Inflates only as far as is read, where pydicom would inflate a whole bomb."""

    def __init__(self, deflated: memoryview) -> None:
        super().__init__()
        self._deflated = deflated
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._size = 0

    def read(self, size: int | None = -1, /) -> bytes:
        at = self.tell()
        while self._size < at + (size or 0) and self._deflated and not self._inflater.eof:
            if self._size > MAX_INFLATED_HEADER:
                raise header_too_large()
            chunk, self._deflated = self._deflated[:2048], self._deflated[2048:]
            self.seek(0, io.SEEK_END)
            self._size += self.write(self._inflater.decompress(chunk))
        self.seek(at)
        return super().read(size)


def parse_file(data: bytes, last_tag: int = 0xFFFFFFFF) -> DicomFile:
    file = MeteredFile(data)
    file.seek(132 if data[128:132] == b"DICM" else 4 if data.startswith(b"DICM") else 0)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    start = file.tell()
    syntax = Attributes(meta, True).get_text("TransferSyntaxUID") or _guess_syntax(data, start)
    body = memoryview(data)
    if syntax == syntaxes.DEFLATED:
        body = body[start:]
        file = InflatingFile(body)
    pixels = None

    def stop(tag: int, vr: str | None, length: int) -> bool:
        nonlocal pixels
        tag = int(tag)  # pydicom's tags compare slowly
        if FLOAT_PIXEL_DATA <= tag <= PIXEL_DATA:
            pixels = PixelElement(tag, vr, file.tell(), length)
        return pixels is not None or tag > last_tag

    little_endian = syntax != syntaxes.BIG_ENDIAN
    try:
        implicit = syntax == syntaxes.IMPLICIT_LITTLE_ENDIAN
        dataset = read_dataset(file, implicit, little_endian, stop_when=stop)
    except Exception:
        if file.reads_left < 0:
            raise header_too_large() from None
        if file.cut_short:
            raise truncated("the file ends inside its header") from None
        raise
    return DicomFile(Attributes(dataset, little_endian), syntax, body, pixels, file.cut_short)


def _guess_syntax(data: bytes, start: int) -> str:
    """Tell the encoding of a bare data set from its first element."""
    vr = data[start + 4 : start + 6]
    if not (vr.isalpha() and vr.isupper()):
        return syntaxes.IMPLICIT_LITTLE_ENDIAN
    is_big_endian = data[start] < data[start + 1]
    return syntaxes.BIG_ENDIAN if is_big_endian else syntaxes.EXPLICIT_LITTLE_ENDIAN
