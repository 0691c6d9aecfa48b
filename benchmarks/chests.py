"""pydicom-data's real chest radiograph, at any size, in any syntax, and as many distinct cases."""

import os
from functools import cache
from itertools import count

import cv2
import numpy as np
import pydicom
from pydicom import uid

from tests.radiographs import dicom_bytes
from tests.real import pydicom_sample

# Columns and rows: a small export, the sample's own, a flat panel's, and the largest detector's.
SMALL, PLATE, PANEL, LARGEST = (1024, 1024), (1841, 1955), (3000, 3000), (5000, 5000)

_UID = b"2.25.1%09d"
_serial_numbers = count()


def name_size(size):
    return "{} x {}".format(*size)


@cache
def _read_source():
    return pydicom.dcmread(pydicom_sample("RG1_UNCR.dcm"))


def real_dicom(size, syntax=uid.ExplicitVRLittleEndian, bits=16, **tags):
    """With its own window. In 8 bits where the syntax holds no more."""
    source = _read_source()
    pixels = cv2.resize(source.pixel_array, size, interpolation=cv2.INTER_LINEAR)
    shift = source.BitsStored - 8 if bits == 8 or syntax == uid.JPEGBaseline8Bit else 0
    return dicom_bytes(
        (pixels >> shift).astype(np.uint8 if shift else np.uint16),
        syntax=syntax,
        BitsStored=source.BitsStored - shift,
        PhotometricInterpretation=source.PhotometricInterpretation,
        WindowCenter=int(source.WindowCenter) >> shift,
        WindowWidth=int(source.WindowWidth) >> shift,
        **tags,
    )


class Chests:
    """Uncompressed files, each with new UIDs, a new patient and a mark in its corner."""

    def __init__(self, size, bits=16):
        self.name = name_size(size) + (", 8 bits" if bits == 8 else "")
        columns, rows = size
        first = (_UID % 0).decode()
        uids = {"StudyInstanceUID": f"{first}.1", "SeriesInstanceUID": f"{first}.2"}
        template = real_dicom(size, bits=bits, SOPInstanceUID=first, PatientID=first, **uids)
        start, self._step = len(template) - bits // 8 * rows * columns, max(1, columns // 200)
        self._header, self._white = template[:start], 2 ** (bits - 2)
        top = np.frombuffer(template, f"<u{bits // 8}", self._step * columns, start)
        self._top = top.reshape(-1, columns)
        self._rest = memoryview(template)[start + self._top.nbytes :]

    def make_parts(self):
        """A file in pieces, the largest shared: a sender that copies takes the server's cores."""
        serial, top = next(_serial_numbers), self._top.copy()
        for bit in range(20):
            top[:, self._step * bit : self._step * (bit + 1)] = (serial >> bit & 1) * self._white
        return [self._header.replace(_UID % 0, _UID % serial) + top.tobytes(), self._rest]

    def make(self):
        return b"".join(self.make_parts())

    def write(self, folder, files):
        paths = [folder / f"{number}.dcm" for number in range(files)]
        for path in paths:
            path.write_bytes(self.make())
        os.sync()  # So that no timed sync waits for these.
        return paths
