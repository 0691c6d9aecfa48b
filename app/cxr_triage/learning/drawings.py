"""Drawn pictures: marks to burn into radiographs, and things that are no radiograph at all."""

import string
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cxr_triage.triage.preprocessing import stretch

Picture = NDArray[np.uint8]
_SIDE = 448
_LETTERS = list(string.ascii_letters + string.ascii_uppercase + string.digits + "   .:/")


def draw_marks(rng: Generator) -> Picture:
    """The opacity of side markers, captions, arrows and leads, on an empty picture."""
    canvas = np.zeros((_SIDE, _SIDE), np.uint8)
    for _ in range(rng.integers(1, 4)):
        top = rng.choice([rng.integers(12, 70), rng.integers(390, 445), rng.integers(_SIDE)])
        left = rng.choice([rng.integers(60), rng.integers(300, 420)])
        length = rng.choice([1, 2, int(rng.integers(3, 20))])
        scale = rng.uniform(0.3, 1.4 if length < 3 else 0.7)
        _write(canvas, rng, int(length), (int(left), int(top)), scale, 255)
    if rng.random() < 0.15:
        tip = rng.integers(60, 390, 2)
        tail = tip + rng.integers(-40, 40, 2)
        cv2.arrowedLine(canvas, tail.tolist(), tip.tolist(), 255, 2, cv2.LINE_AA, tipLength=0.4)
    if rng.random() < 0.25:
        for _ in range(rng.integers(1, 4)):
            start, bend, end = rng.integers(-50, _SIDE + 50, (3, 2))
            t = np.linspace(0, 1, 40)[:, None]
            lead = ((1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end).astype(np.int32)
            cv2.polylines(canvas, [lead], False, int(rng.integers(50, 150)), 2, cv2.LINE_AA)
    return stretch(canvas)


def draw_non_radiograph(rng: Generator) -> Picture:
    kinds: list[Callable[[Generator], Picture]] = [_page, _shapes, _clouds, _sector_scan, _slice]
    return stretch(kinds[rng.integers(len(kinds))](rng))


def _write(
    canvas: Picture, rng: Generator, length: int, at: tuple[int, int], size: float, ink: int
) -> None:
    text = "".join(rng.choice(_LETTERS, length))
    origin, weight = (int(at[0]), int(at[1])), 1 + int(size > 0.6)
    cv2.putText(canvas, text, origin, int(rng.integers(5)), size, ink, weight, cv2.LINE_AA)


def _page(rng: Generator) -> Picture:
    canvas = np.full((_SIDE, _SIDE), rng.integers(190, 256), np.uint8)
    size, margin = rng.uniform(0.25, 0.8), int(rng.integers(60))
    for top in range(20, _SIDE, int(size * rng.uniform(28, 60))):
        _write(canvas, rng, int(rng.integers(1, 80)), (margin, top), size, int(rng.integers(90)))
    return canvas if rng.random() < 0.7 else 255 - canvas


def _shapes(rng: Generator) -> Picture:
    canvas = _clouds(rng) if rng.random() < 0.5 else np.zeros((_SIDE, _SIDE), np.uint8)
    for _ in range(rng.choice([3, 10, 60])):
        corner, size = rng.integers(_SIDE, size=2).tolist(), rng.integers(4, 160, 2).tolist()
        shade, outline = int(rng.integers(256)), int(rng.choice([-1, -1, 2]))
        if rng.random() < 0.5:
            cv2.rectangle(canvas, (*corner, *size), shade, outline)
        else:
            cv2.ellipse(canvas, corner, size, rng.uniform(0, 180), 0, 360, shade, outline)
    return np.asarray(cv2.GaussianBlur(canvas, (0, 0), rng.choice([0.3, 1, 5])))


def _clouds(rng: Generator) -> Picture:
    roughness = rng.uniform(-0.2, 1.6)
    field = np.zeros((_SIDE, _SIDE), np.float32)
    for cells in (3, 7, 14, 28, 56, 112, 224):
        octave = rng.standard_normal((cells, cells), np.float32) / cells**roughness
        field += cv2.resize(octave, field.shape, interpolation=cv2.INTER_CUBIC)
    return np.asarray((field - field.min()) * (255 / np.ptp(field)), np.uint8)


def _sector_scan(rng: Generator) -> Picture:
    """Speckle in a fan or a strip, with captions, like an ultrasound image."""
    speckle = cv2.resize(rng.rayleigh(0.5, (200, 90)), (_SIDE, _SIDE))
    tissue = (_clouds(rng) / 255) ** rng.uniform(1, 4)
    y, x = np.mgrid[:_SIDE, :_SIDE] - np.array([rng.integers(-600, 40), _SIDE // 2])[:, None, None]
    beam = (abs(np.arctan2(x, y)) < rng.uniform(0.25, 0.8)) & (np.hypot(x, y) < y.max() - 10)
    scan = (400 * speckle * tissue * beam).clip(0, 255).astype(np.uint8)
    return np.asarray(np.maximum(scan, cv2.resize(draw_marks(rng), scan.shape)))


def _slice(rng: Generator) -> Picture:
    """Tissue in an ellipse on black, like a cross-section, a fundus or a mammogram."""
    outline = np.zeros((_SIDE, _SIDE), np.uint8)
    centre = (int(rng.choice([0, _SIDE // 2, _SIDE // 2, _SIDE])), _SIDE // 2)
    axes = rng.integers(130, 260, 2).tolist()
    canvas = _clouds(rng) * (cv2.ellipse(outline, centre, axes, 0, 0, 360, 1, -1) > 0)
    if rng.random() < 0.5:
        cv2.ellipse(canvas, centre, axes, 0, 0, 360, 240, int(rng.integers(2, 18)))
    return np.asarray(canvas, np.uint8)
