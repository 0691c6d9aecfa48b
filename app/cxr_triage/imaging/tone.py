"""From stored samples to brightness, as one look-up table."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cxr_triage.imaging.frame import Pixels, thin_out

RANGE_GRID = 128
Levels = NDArray[np.float32]


class Tone(NamedTuple):
    """`levels[sample]` rises with brightness; `black` and `white` bound what is shown of it."""

    levels: Levels
    black: float
    white: float

    def invert(self) -> Tone:
        return Tone(-self.levels, -self.white, -self.black)

    def scale(self, top: int) -> Levels:
        """Each sample's brightness, from 0 to `top`."""
        scaled: Levels = self.levels - np.float32(self.black)
        scaled *= np.float32(top / (self.white - self.black))
        scaled.clip(0, top, out=scaled)
        return scaled


@cache
def list_stored_values(allocated: int, stored: int, shift: int = 0, signed: bool = False) -> Levels:
    """The value of every possible sample, without the stray bits around it."""
    values = (np.arange(2**allocated) >> shift) & (2**stored - 1)
    if signed:
        values[values >= 2 ** (stored - 1)] -= 2**stored
    levels: Levels = values.astype(np.float32)
    levels.flags.writeable = False
    return levels


def find_range(values: Pixels) -> tuple[float, float]:
    """The range of the anatomy, whatever borders, lettering and hot pixels lie around it."""
    values = np.sort(values[np.isfinite(values)], axis=None)
    if not values.size:
        return 0.0, 1.0
    # A border, or lettering, is a run of one value at an end, and may be of any size.
    tail = values.size // 400
    low = values[tail] if values[tail] == values[3 * tail] else -np.inf
    high = values[-1 - tail] if values[-1 - tail] == values[-1 - 3 * tail] else np.inf
    inner = values[(values > low) & (values < high)]
    if inner.size and inner[0] < inner[-1]:
        # Hot pixels and smoothed lettering have many values, far from the rest.
        low, high = inner[inner.size // 50], inner[-1 - inner.size // 50]
        reach = (high - low) / 2
        values = inner[(inner >= low - reach) & (inner <= high + reach)]
    tail = values.size // 400
    low, high = float(values[tail]), float(values[-1 - tail])
    return low, high if high > low else low + max(1.0, abs(low))


def choose_plain_tone(samples: Pixels) -> Tone:
    """The tone of a picture that comes with no word on how to show it."""
    bits = 8 * samples.itemsize
    levels = list_stored_values(bits, bits)
    grid = thin_out(samples, RANGE_GRID)
    # Multiples of 257 are an 8-bit picture saved with 16 bits.
    if bits == 8 or not (grid % 257).any():
        return Tone(levels, 0, 2**bits - 1)
    return Tone(levels, *find_range(levels[grid]))
