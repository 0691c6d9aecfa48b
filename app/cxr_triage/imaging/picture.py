"""A decoded file of any format, and its two renderings."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np

from cxr_triage.imaging.frame import Frame, Pixels, reduce_by_area
from cxr_triage.imaging.radiograph import FullDepth, Header, Radiograph
from cxr_triage.imaging.tone import Tone

# EXIF Orientation: whether to transpose, then whether to flip the rows, and the columns.
ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


@dataclass(frozen=True, slots=True)
class Picture:
    frame: Frame  # grey, of uint8 or uint16
    tone: Tone
    rows: int
    columns: int
    media_type: str
    coloured_share: float = 0.0
    orientation: int = 1
    # Given a shape, where in a picture of that shape the shutter is closed.
    shutter: Callable[[tuple[int, ...]], Pixels] | None = None
    header: Header = field(default_factory=Header)

    def render(self) -> Radiograph:
        table = np.rint(self.tone.scale(255)).astype(np.uint8)
        is_plain = np.array_equal(table, np.arange(256))

        def show(samples: Pixels) -> Pixels:
            return samples if is_plain else cv2.LUT(samples, table)

        reduced = reduce_by_area(self.frame, self.rows, self.columns, show)
        size = (self.columns, self.rows) if self.orientation > 4 else (self.rows, self.columns)
        pixels = self._present(reduced)
        return Radiograph(pixels, *size, self.media_type, self.coloured_share, self.header)

    def render_full_depth(self) -> FullDepth:
        levels, black, white = self.tone
        known = levels[np.isfinite(levels)]
        low, high = float(known.min(initial=black)), float(known.max(initial=white))
        table = np.rint(Tone(levels, low, high).scale(65535)).astype(np.uint16)
        gain = 65535 / (high - low)
        pixels = self._present(cv2.LUT(self.frame.samples, table))
        return FullDepth(pixels, ((black + white) / 2 - low) * gain, (white - black) * gain)

    def _present(self, pixels: Pixels) -> Pixels:
        if self.shutter:
            pixels = np.where(self.shutter(pixels.shape), 0, pixels)
        # Never a view of the file's bytes, which would keep them in memory.
        return np.require(turn_upright(pixels, self.orientation), None, ["C", "O"])


def turn_upright(pixels: Pixels, orientation: int) -> Pixels:
    transpose, down, across = ORIENTATIONS.get(orientation, (False, 1, 1))
    return (pixels.T if transpose else pixels)[::down, ::across]
