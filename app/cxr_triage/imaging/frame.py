"""Decoded samples, and their reduction to the size that triage works from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

# About twice the network's input, and a quarter of the common 1760-pixel CR plate.
MIN_SIDE = 440
# A strip stays in the processor's cache, and no second full-size picture is ever held.
STRIP_PIXELS = 2**20

Pixels = NDArray[Any]


class Frame(NamedTuple):
    """Samples that a codec may already have reduced.

    Sample `i` lies at `origin + i * step` in the full-size picture, on both axes.
    """

    samples: Pixels
    step: int = 1
    origin: float = 0.0


def count_halvings(rows: int, columns: int) -> int:
    return max(0, (min(rows, columns) // MIN_SIDE).bit_length() - 1)


def reduce_by_area(
    frame: Frame, rows: int, columns: int, show: Callable[[Pixels], Pixels]
) -> Pixels:
    """Average blocks of a `rows` x `columns` picture, on one grid whatever the codec did.

    `show` first maps each sample to its brightness.
    """
    factor = 2 ** count_halvings(rows, columns)
    # What does not fill a block, under one pixel of the result, is shared between both edges.
    top, left = rows % factor // 2, columns % factor // 2
    height, width = rows // factor * factor // frame.step, columns // factor * factor // frame.step
    down, right = (
        (edge + (frame.step - 1) / 2 - frame.origin) / frame.step for edge in (top, left)
    )
    block = factor // frame.step
    if not (down.is_integer() and right.is_integer()):
        aligned = cv2.warpAffine(
            show(frame.samples),
            np.array([[1, 0, right], [0, 1, down]]),
            (width, height),
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return _average(aligned, block)
    samples = frame.samples[int(down) :, int(right) :][:height, :width]
    step = max(1, STRIP_PIXELS // (width * block)) * block
    strips = (samples[start : start + step] for start in range(0, height, step))
    return np.concatenate([_average(show(strip), block) for strip in strips])


def _average(pixels: Pixels, block: int) -> Pixels:
    # OpenCV halves several times faster than it reduces by any other factor.
    for _ in range(block.bit_length() - 1):
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels


def thin_out(samples: Pixels, side: int) -> Pixels:
    """An even grid of about `side` samples each way, for statistics."""
    # An odd stride does not fall in step with JPEG blocks.
    return samples[:: samples.shape[0] // side | 1, :: samples.shape[1] // side | 1]
