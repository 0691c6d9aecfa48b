"""The largest input that is read."""

import io

from cxr_triage.imaging.errors import ImageError, damaged_header

MAX_FILE_BYTES = 200 * 2**20
MAX_PIXELS = 8000 * 8000
MAX_SIDE = 30_000
MAX_DECODED_BYTES = 150 * 2**20
# A DICOM element takes two or three reads, and a radiograph has a few hundred elements.
MAX_HEADER_READS = 50_000


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        message = f"The file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB."
        raise ImageError("file_too_large", message, status=413)


def check_dimensions(rows: int, columns: int, pixel_bytes: int = 1) -> None:
    if rows < 1 or columns < 1:
        raise damaged_header("it gives the image no rows or no columns")
    if rows * columns > MAX_PIXELS or max(rows, columns) > MAX_SIDE:
        raise ImageError(
            "image_too_large",
            f"The image is {columns:,} x {rows:,} pixels; "
            f"the limit is {MAX_PIXELS:,} in all and {MAX_SIDE:,} a side.",
        )
    if rows * columns * pixel_bytes > MAX_DECODED_BYTES:
        limit = f"{MAX_DECODED_BYTES // 2**20} MiB"
        raise ImageError("image_too_large", f"Decoded, the image would be larger than {limit}.")


def header_too_large() -> ImageError:
    return ImageError("header_too_large", "The header holds far more than a radiograph's does.")


class MeteredFile(io.BytesIO):
    """Stops a parser that would spend minutes on a header of millions of tiny elements."""

    reads_left: float = MAX_HEADER_READS
    cut_short = False

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads_left -= 1
        if self.reads_left < 0:
            raise header_too_large()
        found = io.BytesIO.read(self, size)
        if size and 0 < len(found) < size:
            self.cut_short = True
        return found
