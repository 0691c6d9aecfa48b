"""The one way a picture becomes the network's input, in training and in service.

The low-pass and the standardisation that follow are the network's first layers, so that
training can augment a framed picture before them.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

INPUT_SIZE = 224
# A line of pixels is border if its standard deviation, in grey levels, is below this.
BORDER_FLATNESS = 2.5
# At most this share of a side is trimmed from each of its ends.
MAX_BORDER_SHARE = 0.3


@dataclass(frozen=True, slots=True)
class Frame:
    pixels: NDArray[np.uint8]
    # The part of the picture that was kept, as fractions: left, top, right, bottom.
    extent: tuple[float, float, float, float]


def frame_picture(pixels: NDArray[np.uint8]) -> Frame:
    """Trim flat borders, which tell the sender and not the patient, and stretch to a square."""
    rows, columns = pixels.shape
    step = max(1, min(rows, columns) // 112)
    top, bottom = _content_span(pixels[:, ::step], axis=1)
    left, right = _content_span(pixels[top:bottom:step], axis=0)
    if right - left < columns:
        # Side borders of another shade hide flat rows, so the rows are looked at once more.
        top, bottom = _content_span(pixels[:, left:right:step], axis=1)
    extent = (left / columns, top / rows, right / columns, bottom / rows)
    return Frame(stretch(pixels[top:bottom, left:right]), extent)


def stretch(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    shrinks = min(pixels.shape) >= INPUT_SIZE
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    if not shrinks and max(pixels.shape) > INPUT_SIZE:
        # One side shrinks and one grows; linear interpolation alone would alias the first.
        size = [min(side, INPUT_SIZE) for side in reversed(pixels.shape)]
        pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    return np.asarray(cv2.resize(pixels, (INPUT_SIZE, INPUT_SIZE), interpolation=method))


def crop_to_extent(
    pixels: NDArray[np.uint8], extent: tuple[float, float, float, float]
) -> NDArray[np.uint8]:
    """A view of the part of `pixels` that a frame kept."""
    rows, columns = pixels.shape[:2]
    left, top, right, bottom = extent
    return pixels[
        round(top * rows) : round(bottom * rows), round(left * columns) : round(right * columns)
    ]


def _content_span(pixels: NDArray[np.uint8], axis: int) -> tuple[int, int]:
    """Of the lines that run along `axis`. Most pictures have no border, so the ends come first."""
    length = pixels.shape[1 - axis]
    ends = slice(None, None, max(1, length - 1))
    if _have_content(pixels[ends] if axis else pixels[:, ends], axis).all():
        return 0, length
    content = np.flatnonzero(_have_content(pixels, axis))
    if content.size == 0:
        return 0, length
    most = int(length * MAX_BORDER_SHARE)
    return min(int(content[0]), most), max(int(content[-1]) + 1, length - most)


def _have_content(lines: NDArray[np.uint8], axis: int) -> NDArray[np.bool_]:
    """Exact sums are several times faster than `np.std`."""
    lines, count = np.ascontiguousarray(lines), lines.shape[axis]
    sums, squares = (
        cv2.reduce(lines, axis, kind, dtype=cv2.CV_64F)
        for kind in (cv2.REDUCE_SUM, cv2.REDUCE_SUM2)
    )
    return np.asarray(count * squares - sums**2 >= (count * BORDER_FLATNESS) ** 2)
