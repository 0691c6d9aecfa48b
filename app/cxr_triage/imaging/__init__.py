"""Bytes to a Radiograph: pixels as a reader sees them, and header facts. Knows no model."""

from cxr_triage.imaging.errors import ImageError
from cxr_triage.imaging.limits import MAX_FILE_BYTES, MAX_PIXELS
from cxr_triage.imaging.radiograph import FullDepth, Header, Radiograph
from cxr_triage.imaging.reading import (
    is_dicom,
    read_file,
    read_full_depth,
    read_header,
    read_radiograph,
)
from cxr_triage.imaging.syntaxes import TRANSFER_SYNTAXES

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_PIXELS",
    "TRANSFER_SYNTAXES",
    "FullDepth",
    "Header",
    "ImageError",
    "Radiograph",
    "is_dicom",
    "read_file",
    "read_full_depth",
    "read_header",
    "read_radiograph",
]
