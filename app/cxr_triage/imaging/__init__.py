"""Bytes to a Radiograph: pixels as a reader sees them, and header facts. Knows no model."""

from cxr_triage.imaging.errors import ImageError
from cxr_triage.imaging.limits import MAX_FILE_BYTES, MAX_PIXELS
from cxr_triage.imaging.radiograph import Header, Radiograph
from cxr_triage.imaging.reading import read_header, read_radiograph

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_PIXELS",
    "Header",
    "ImageError",
    "Radiograph",
    "read_header",
    "read_radiograph",
]
