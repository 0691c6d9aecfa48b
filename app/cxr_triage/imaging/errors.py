"""Why a file could not be read."""

from cxr_triage.errors import CxrTriageError


class ImageError(CxrTriageError):
    """The file is at fault. docs/images.md lists the codes."""
