"""What tuning changed, on chests that it was not fitted to."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cxr_triage.learning.tuning.safety import Change, list_unproven
from cxr_triage.learning.tuning.site import Fit, LeftOut
from cxr_triage.learning.tuning.tuner import Tuner
from cxr_triage.triage import CLASS_NAMES, Bundle
from cxr_triage.triage.network import Evidence
from cxr_triage.triage.referral import Thresholds, find_doubts


@dataclass(frozen=True)
class Errors:
    """Of the leaning, in per cent, before and after. `other` chests take no part."""

    chests: int
    plain: tuple[float, float]
    balanced: tuple[float, float]


@dataclass(frozen=True)
class Tuned:
    bundle: Bundle
    left_out: LeftOut
    lines: list[str]


def balanced_error(leanings: NDArray[np.intp], classes: NDArray[np.intp]) -> float:
    """The mean of the error rates of the classes that are there, in per cent."""
    wrong = leanings != classes
    return float(100 * np.mean([wrong[classes == c].mean() for c in np.unique(classes)]))


def count_errors(tuner: Tuner, change: Change) -> Errors | None:
    classes = change.before.class_indices
    if not (counts := classes >= 0).any():
        return None
    before, after = (tuner.score(e).leaning[counts] for e in (change.before.evidence, change.after))
    classes = classes[counts]
    return Errors(
        len(classes),
        (float(100 * np.mean(before != classes)), float(100 * np.mean(after != classes))),
        (balanced_error(before, classes), balanced_error(after, classes)),
    )


def find_predicted(tuner: Tuner, evidence: Evidence, thresholds: Thresholds) -> NDArray[np.bool_]:
    return ~find_doubts(tuner.score(evidence), tuner.parent.density.radii, thresholds).referred


def describe_fit(tuner: Tuner, fit: Fit) -> list[str]:
    lines = []
    for whose, change in (("of the site's", fit.site), ("remembered", fit.home)):
        if errors := count_errors(tuner, change):
            lines.append(
                "On {:,} {} chests, each unseen when judged, the error went from {:.1f}% to "
                "{:.1f}%; class-balanced, from {:.1f}% to {:.1f}%.".format(
                    errors.chests, whose, *errors.plain, *errors.balanced
                )
            )
    before = find_predicted(tuner, fit.site.before.evidence, tuner.parent.calibration.thresholds)
    after = find_predicted(tuner, fit.site.after, fit.thresholds)
    lines.append(
        f"Of the site's {len(after):,} chests, it would predict {after.sum():,} and refer the "
        f"rest; the old bundle predicts {before.sum():,}."
    )
    confidence = fit.thresholds.confidence
    if withheld := [CLASS_NAMES[label] for label, needed in confidence.items() if needed >= 1]:
        lines.append(f"Still never predicted: {', '.join(withheld)}.")
    unproven = list_unproven(fit.site.before.labels)
    if capped := [CLASS_NAMES[label] for label in unproven if confidence[label] < 1]:
        lines.append(
            f"Predicted here no more often than before, for want of labels of what it could be "
            f"mistaken for: {', '.join(capped)}."
        )
    return lines
