"""Why a file could not be read. docs/images.md lists the codes."""

from collections.abc import Iterator
from contextlib import contextmanager

from cxr_triage.errors import CxrTriageError


class ImageError(CxrTriageError):
    """The file is at fault, so trying again will not help."""


def truncated(cause: str) -> ImageError:
    return ImageError("truncated_pixel_data", f"The image is incomplete: {cause}.")


def damaged(cause: str) -> ImageError:
    return ImageError("damaged_pixel_data", f"The image is damaged: {cause}.")


def damaged_header(cause: str) -> ImageError:
    return ImageError("damaged_header", f"The header is damaged: {cause}.")


def unsupported(what: str) -> ImageError:
    return ImageError("unsupported_pixel_format", f"{what} cannot be read.")


def multi_frame() -> ImageError:
    return ImageError("multi_frame", "The file holds several frames; send one radiograph a file.")


@contextmanager
def failing_as(error: ImageError) -> Iterator[None]:
    """Raise `error` in place of whatever a parser raises, whose text may quote the file."""
    try:
        yield
    except ImageError, ImportError, MemoryError:
        # The last two are this machine's fault: the sender must not be told to give up.
        raise
    except Exception:
        raise error from None
