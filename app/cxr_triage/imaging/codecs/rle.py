"""DICOM's run-length coding (PS3.5 annex G)."""

import struct

import cv2
import numpy as np
from imagecodecs import packbits_decode

from cxr_triage.imaging.errors import damaged, truncated
from cxr_triage.imaging.frame import Pixels

LONGEST_RUN = 128


def decode_rle(data: bytes, rows: int, columns: int, channels: int, itemsize: int) -> Pixels:
    count, *starts = struct.unpack_from("<16I", data)
    if count != channels * itemsize:
        raise damaged("its RLE segments do not match Samples per Pixel and Bits Allocated")
    ends = [*starts[1:count], len(data)]
    planes = [
        _decode_segment(memoryview(data)[start:end], rows * columns).reshape(rows, columns)
        for start, end in zip(starts, ends, strict=False)
    ]
    if itemsize == 2:
        # Each sample's high byte comes first.
        planes[::2], planes[1::2] = planes[1::2], planes[::2]
    samples = cv2.merge(planes).view(f"<u{itemsize}")
    return samples.reshape(rows, columns, -1) if channels > 1 else samples.reshape(rows, columns)


def _decode_segment(segment: memoryview, size: int) -> Pixels:
    if len(segment) * LONGEST_RUN < 2 * size:
        raise truncated("an RLE segment ends early")
    # Room for the byte that some encoders add to make the size even.
    room = np.empty(size + 1, np.uint8)
    found = len(packbits_decode(segment, out=room.data))
    if found < size:
        raise truncated("an RLE segment ends early")
    return room[:size]
