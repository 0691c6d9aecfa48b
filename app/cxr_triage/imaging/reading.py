"""Bytes to a radiograph. The format is told by content, and its libraries load on first use."""

import re
import stat
from pathlib import Path

import numpy as np

from cxr_triage.imaging.errors import ImageError, damaged, damaged_header, failing_as
from cxr_triage.imaging.limits import check_file_size
from cxr_triage.imaging.picture import Picture
from cxr_triage.imaging.radiograph import FullDepth, Header, Radiograph
from cxr_triage.imaging.rasters import decode_raster

# Without its preamble, a file starts at the prefix or at an early element of group 2 or 8.
BARE_DICOM = re.compile(rb"DICM\x02\0|[\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20][A-Z]{2}")


def read_radiograph(data: bytes) -> Radiograph:
    """The picture in 8 bits as a reader sees it, reduced by area. Raises ImageError."""
    with failing_as(damaged("it could not be decoded")), np.errstate(all="ignore"):
        return _decode(data, reduce=True).render()


def read_file(path: Path) -> Radiograph:
    """As `read_radiograph`. A file past the size limit is refused unread."""
    try:
        status = path.stat()
        # A pipe or a device could block, or never end.
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("unreadable_file", "It is not an ordinary file.")
        check_file_size(status.st_size)
        data = path.read_bytes()
    except OSError as error:
        raise ImageError("unreadable_file", f"The file cannot be read: {error.strerror}.") from None
    return read_radiograph(data)


def read_full_depth(data: bytes) -> FullDepth:
    """The picture in 16 bits at full size, for a viewer. Raises ImageError."""
    with failing_as(damaged("it could not be decoded")), np.errstate(all="ignore"):
        return _decode(data, reduce=False).render_full_depth()


def read_picture(data: bytes) -> Picture:
    """The stored samples at full size, with the way to show them. Raises ImageError."""
    with failing_as(damaged("it could not be decoded")), np.errstate(all="ignore"):
        return _decode(data, reduce=False)


def read_header(data: bytes) -> Header:
    """The facts of any DICOM object, with or without pixels; empty for other formats.

    Raises ImageError where a DICOM header cannot be parsed.
    """
    check_file_size(len(data))
    if not is_dicom(data):
        return Header()
    from cxr_triage.imaging.dicom.file import parse_file
    from cxr_triage.imaging.dicom.header import LAST_TAG, extract_header

    with failing_as(damaged_header("it could not be parsed as DICOM")):
        return extract_header(parse_file(data, LAST_TAG).attributes)


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM" or BARE_DICOM.match(data) is not None


def _decode(data: bytes, *, reduce: bool) -> Picture:
    if not data:
        raise ImageError("empty_file", "The file is empty.")
    check_file_size(len(data))
    if not is_dicom(data):
        return decode_raster(data, reduce=reduce)
    from cxr_triage.imaging.dicom.image import decode_dicom

    return decode_dicom(data, reduce=reduce)
