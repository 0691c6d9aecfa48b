"""Run the served triage over labelled rows, and keep what the measures need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from cxr_triage.evaluation.manifest import Row
from cxr_triage.evaluation.reading import Mapped, map_radiographs
from cxr_triage.imaging import Radiograph
from cxr_triage.triage import CLASSES, Decision, Triage
from cxr_triage.triage.preprocessing import frame_picture

# The lung map is coarse, so blanking reaches this many pixels of the frame beyond it.
_LUNG_MARGIN = 5


@dataclass(frozen=True, slots=True)
class Blanked:
    """The same chest, judged again with its lungs painted over."""

    decision: Decision
    share_of_frame: float


@dataclass(frozen=True, slots=True)
class Judged:
    row: Row
    decision: Decision
    # None for a picture that a gate turned away.
    features: NDArray[np.float32] | None = None
    blanked: Blanked | None = None


def judge_rows(
    triage: Triage, rows: Sequence[Row], description: str, *, blank: bool = False
) -> Mapped[Judged]:
    def judge(row: Row, radiograph: Radiograph) -> Judged:
        assessment = triage.assess(radiograph)
        judged = Judged(row, assessment.decision)
        if (forward := assessment.forward) is None:
            return judged
        judged = replace(judged, features=forward.evidence.features[0].copy())
        if not blank or row.label not in CLASSES:
            return judged
        pixels, share = blank_lungs(frame_picture(radiograph.pixels).pixels, forward.lung_logits)
        # Past the gates, which would only say that this is no longer a chest.
        decision = triage.decide(triage.network.run(pixels).evidence)
        return replace(judged, blanked=Blanked(decision, share))

    return map_radiographs(rows, judge, description)


def blank_lungs(
    framed: NDArray[np.uint8], lung_logits: NDArray[np.float32]
) -> tuple[NDArray[np.uint8], float]:
    """The frame with its lungs in the mean grey of the rest, and the share that they cover."""
    found = (cv2.resize(lung_logits, framed.shape[::-1]) > 0).astype(np.uint8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _LUNG_MARGIN + 1,) * 2)
    lungs = cv2.dilate(found, disc) > 0
    grey = (framed if lungs.all() else framed[~lungs]).mean()
    return np.where(lungs, np.uint8(round(grey)), framed), float(lungs.mean())
