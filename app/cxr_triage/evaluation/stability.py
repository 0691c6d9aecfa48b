"""Does one radiograph keep its label when it is saved another way?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from cxr_triage.evaluation.intervals import Share, measure_shares
from cxr_triage.evaluation.judging import Judged
from cxr_triage.evaluation.manifest import Row
from cxr_triage.evaluation.outcomes import number_patients
from cxr_triage.evaluation.reading import map_radiographs
from cxr_triage.evaluation.selection import sample
from cxr_triage.imaging import Radiograph, read_radiograph
from cxr_triage.triage import Decision, Triage

MOST_RADIOGRAPHS = 200

Pixels = NDArray[np.uint8]


def _png(pixels: cv2.typing.MatLike) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def _jpeg(pixels: Pixels, quality: int) -> bytes:
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def _resized(pixels: Pixels, scale: float) -> bytes:
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return _png(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=method))


def _with_gamma(pixels: Pixels, gamma: float) -> bytes:
    return _png(np.rint(255 * (np.arange(256) / 255) ** gamma).astype(np.uint8)[pixels])


def _with_border(pixels: Pixels, grey: int) -> bytes:
    return _png(np.pad(pixels, max(pixels.shape) // 10, constant_values=grey))


def _with_text(pixels: Pixels) -> bytes:
    marked = pixels.copy()
    rows, columns = marked.shape
    scale = min(rows, columns) / 600
    font, thickness = cv2.FONT_HERSHEY_SIMPLEX, max(1, round(2 * scale))
    for text, x, y in (("PORTABLE AP", 0.03, 0.07), ("L", 0.92, 0.12), ("SUPINE 14:32", 0.6, 0.96)):
        corner = (round(x * columns), round(y * rows))
        cv2.putText(marked, text, corner, font, scale, (255,), thickness, cv2.LINE_AA)
    return _png(marked)


# Each way of saving: its description, and the file that it makes of a picture.
WAYS: dict[str, tuple[str, Callable[[Pixels], bytes]]] = {
    "smaller": ("Shrunk to 75%", lambda pixels: _resized(pixels, 0.75)),
    "larger": ("Enlarged to 200%", lambda pixels: _resized(pixels, 2)),
    "jpeg": ("JPEG at quality 60", lambda pixels: _jpeg(pixels, 60)),
    "lighter": ("Gamma 0.7", lambda pixels: _with_gamma(pixels, 0.7)),
    "darker": ("Gamma 1.4", lambda pixels: _with_gamma(pixels, 1.4)),
    "black_border": ("Black border of 10%", lambda pixels: _with_border(pixels, 0)),
    "white_border": ("White border of 10%", lambda pixels: _with_border(pixels, 255)),
    "text": ("Burned-in text", _with_text),
}


@dataclass(frozen=True, slots=True)
class Stability:
    radiographs: int
    # What became of the copies: `label_changed`, `referred`, `turned_away`, `leaning_changed`.
    overall: dict[str, Share]
    by_way: dict[str, dict[str, Share]]


def measure_stability(triage: Triage, chests: Sequence[Judged]) -> Stability | None:
    """On a sample of the chests that were given a label, since only a label can change."""
    labelled = [chest for chest in chests if chest.decision.label]
    originals = {chest.row: chest for chest in sample(labelled, MOST_RADIOGRAPHS)}
    if not originals:
        return None

    def judge_copies(_: Row, radiograph: Radiograph) -> list[Decision]:
        files = (save(radiograph.pixels) for _, save in WAYS.values())
        return [triage.assess(read_radiograph(file)).decision for file in files]

    mapped = map_radiographs(list(originals), judge_copies, "Saving other ways")
    pairs = [
        [(originals[row], copy) for copy in copies]
        for row, copies in zip(mapped.rows, mapped.results, strict=True)
    ]
    return Stability(
        radiographs=len(pairs),
        overall=count_changes([pair for copies in pairs for pair in copies]),
        by_way={way: count_changes([copies[i] for copies in pairs]) for i, way in enumerate(WAYS)},
    )


def count_changes(pairs: Sequence[tuple[Judged, Decision]]) -> dict[str, Share]:
    changes = {
        "label_changed": [c.label not in (None, first.decision.label) for first, c in pairs],
        "leaning_changed": [c.leaning not in (None, first.decision.label) for first, c in pairs],
        "referred": [copy.label is None for _, copy in pairs],
        "turned_away": [copy.leaning is None for _, copy in pairs],
    }
    every = np.ones(len(pairs), np.bool_)
    questions = {name: (np.array(flags), every) for name, flags in changes.items()}
    return measure_shares(questions, number_patients([first for first, _ in pairs]))
