"""The one referral rule, for serving, evaluation and the fitting of thresholds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat

from cxr_triage.triage.decision import CLASS_NAMES, CLASSES, Label, Reason
from cxr_triage.triage.scores import Scores

SURELY_ABNORMAL = 0.9


class Thresholds(BaseModel, frozen=True):
    # A leaning is predicted only with a confidence above its class's threshold.
    confidence: dict[Label, FiniteFloat]
    margin: FiniteFloat
    # The picture gate: least log odds of an adult frontal chest, and greatest distance from them.
    frontal_chest_log_odds: FiniteFloat
    chest_distance: FiniteFloat
    # What the confidence thresholds were fitted to promise, in words.
    guarantee: str


@dataclass(frozen=True, slots=True)
class Doubts:
    """Each ground for referral, with one flag a picture."""

    out_of_distribution: NDArray[np.bool_]
    narrow_margin: NDArray[np.bool_]
    other_abnormality: NDArray[np.bool_]
    low_confidence: NDArray[np.bool_]

    @property
    def referred(self) -> NDArray[np.bool_]:
        return (
            self.out_of_distribution
            | self.narrow_margin
            | self.other_abnormality
            | self.low_confidence
        )


def find_doubts(scores: Scores, radii: NDArray[np.float32], thresholds: Thresholds) -> Doubts:
    nearest = scores.distances.argmin(axis=1)
    needed = np.array([thresholds.confidence[label] for label in CLASSES])
    return Doubts(
        out_of_distribution=scores.distances.min(axis=1) > radii[nearest],
        narrow_margin=scores.margin < thresholds.margin,
        other_abnormality=(scores.leaning != 0) & (scores.other_abnormality > 0.5),
        low_confidence=(scores.confidence <= needed[scores.leaning]) | (nearest != scores.leaning),
    )


def explain_doubts(doubts: Doubts, scores: Scores) -> tuple[Reason, ...]:
    """The reasons for referring the one picture in `scores`; none if it can be predicted."""
    if not doubts.referred[0]:
        return ()
    if 1 - scores.probabilities[0, 0] >= SURELY_ABNORMAL and not doubts.out_of_distribution[0]:
        return (OTHER_ABNORMALITY if doubts.other_abnormality[0] else EITHER_DISEASE,)

    reasons = []
    if doubts.out_of_distribution[0]:
        reasons.append(OUT_OF_DISTRIBUTION)
    if doubts.narrow_margin[0]:
        first, second = (CLASS_NAMES[CLASSES[i]] for i in scores.distances[0].argsort()[:2])
        reasons.append(
            Reason("narrow_margin", f"About as close to {second} as to {first}.", _LOOK_FURTHER)
        )
    if doubts.other_abnormality[0]:
        reasons.append(OTHER_ABNORMALITY)
    if doubts.low_confidence[0]:
        reasons.append(_low_confidence(CLASSES[scores.leaning[0]]))
    return tuple(reasons)


def _low_confidence(leaning: Label) -> Reason:
    if leaning == "normal":
        return Reason(
            "low_confidence",
            "Leans to normal, but not surely enough to clear it.",
            "Read the image for subtle disease, the apices and the bases above all.",
        )
    message = f"Leans to {CLASS_NAMES[leaning]}, but not surely enough to say so."
    return Reason("low_confidence", message, _LOOK_FURTHER)


_LOOK_FURTHER = "Compare with earlier radiographs; a lateral view or CT may settle it."
EITHER_DISEASE = Reason(
    "abnormal_either_disease",
    "Abnormal, and could be either pneumonia or COVID-19: not sure enough to name one.",
    "Read it soon, with the history and a viral test; CT may tell the two apart.",
)
OTHER_ABNORMALITY = Reason(
    "other_abnormality",
    "Looks abnormal, in a way that is not typical of pneumonia or COVID-19.",
    "Read it for other disease, such as effusion, mass, pneumothorax or an enlarged heart.",
)
OUT_OF_DISTRIBUTION = Reason(
    "out_of_distribution",
    "Unlike the chests that the model learnt from: it lies beyond the nearest class's radius.",
    "Check the image's quality, and read it without the model's leaning.",
)
