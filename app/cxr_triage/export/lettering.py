"""Lines of text burned into a picture: three or more sharp marks of one height, side by side."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from cxr_triage.imaging.frame import Pixels

WORKING_SIDE = 1280
# Shares of the longer side.
WIDEST_STROKE, TALLEST_GLYPH = 0.012, 0.06
# In pixels of the working picture. Nothing smaller is legible.
SHORTEST_GLYPH = 5
# Grey levels of 255 between a stroke and its ground. Faint text needs the first, and bright text
# that touches anatomy the last.
CONTRASTS = (28, 52, 96)
# Enough to follow a line that was found, where it runs over bone.
FAINTEST = 14
# In a smaller picture anatomy is as sharp as faint text, so more contrast is asked for.
SOFT_FROM_SIDE = 700
FEWEST_GLYPHS = 3

_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


def find_lettering(values: Pixels) -> Pixels:
    """A mask of the lines, light or dark, across or down. A side marker alone is no line."""
    scale = min(1, WORKING_SIDE / max(values.shape))
    size = [max(1, round(side * scale)) for side in reversed(values.shape)]
    grey = cv2.resize(values.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    low, high = np.percentile(grey[::2, ::2], [0.5, 99.5])
    # Lettering may lie far outside the anatomy's range, so room is left on both sides.
    grey = (grey - low) * np.float32(255 / max(high - low, 1))
    grey = grey.clip(-255, 510).astype(np.int16)
    stroke = np.ones((max(5, round(WIDEST_STROKE * max(size))) | 1,) * 2, np.uint8)
    edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _NEIGHBOURS)

    contrasts = [level for level in CONTRASTS if level * max(size) >= CONTRASTS[0] * SOFT_FROM_SIDE]
    mask = np.zeros(grey.shape, np.uint8)
    for polarity in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT):
        strokes = cv2.morphologyEx(grey, polarity, stroke)
        for contrast in (*(contrasts or CONTRASTS[-1:]), FAINTEST):
            marks = _find_marks(strokes, edges, contrast)
            for view, boxes in ((mask, marks), (mask.T, marks[:, [1, 0, 3, 2]])):
                for top, bottom, left, right in _find_lines(boxes, view.shape):
                    line = view[max(top, 0) : bottom, max(left, 0) : right]
                    if contrast > FAINTEST or line.mean() > 1 / 4:
                        line[:] = 1
    return cv2.resize(mask, values.shape[::-1], interpolation=cv2.INTER_NEAREST).astype(bool)


def _find_marks(strokes: Pixels, edges: Pixels, contrast: int) -> Pixels:
    """The left, top, width and height of each whose outline climbs the contrast in two pixels."""
    inked = strokes >= contrast
    count, labels, stats, _ = cv2.connectedComponentsWithStats(inked.view(np.uint8))
    outline = inked & (cv2.erode(inked.view(np.uint8), _NEIGHBOURS) == 0)
    spare = np.bincount(labels[outline], edges[outline] - contrast, count)
    marks: Pixels = stats[spare > 0, :4]
    return marks


def _find_lines(marks: Pixels, shape: tuple[int, ...]) -> Iterator[Box]:
    width, height = marks[:, 2], marks[:, 3]
    tallest = max(TALLEST_GLYPH * max(shape), 4 * SHORTEST_GLYPH)
    glyphs = marks[(height >= SHORTEST_GLYPH) & (height <= tallest) & (width <= 12 * height)]
    if not len(glyphs):
        return
    # A bar through each glyph's middle reaches its neighbours, but not the next line.
    bars = np.zeros(shape, np.uint8)
    for x, y, w, h in glyphs.tolist():
        bars[y + h // 3 : y + h - h // 3, max(x - h, 0) : x + w + h] = 1
    lines = cv2.connectedComponents(bars)[1][glyphs[:, 1] + glyphs[:, 3] // 2, glyphs[:, 0]]
    order = np.argsort(lines)
    for line in np.split(glyphs[order], np.flatnonzero(np.diff(lines[order])) + 1):
        x, y, w, h = line.T
        usual, base = np.median(h), np.median(y + h)
        alike = (abs(h - usual) <= 0.35 * usual) & (abs(y + h - base) <= 0.2 * usual)
        # Small letters run together, so a wide mark counts as several.
        letters = np.maximum(1, w[alike] // usual).sum()
        if alike.sum() > 1 and letters >= FEWEST_GLYPHS and 2 * alike.sum() >= len(line):
            margin = round(usual / 2)
            yield Box(
                y.min() - margin,
                (y + h).max() + margin,
                x.min() - 3 * margin,
                (x + w).max() + 3 * margin,
            )
