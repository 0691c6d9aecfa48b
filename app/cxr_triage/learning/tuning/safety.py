"""Thresholds for a tuned bundle that are never less safe than its parent's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cxr_triage.evaluation.fitting.labelled import Labelled
from cxr_triage.evaluation.fitting.thresholds import list_harms
from cxr_triage.triage import CLASSES, Bundle, Label
from cxr_triage.triage.network import Evidence
from cxr_triage.triage.referral import Thresholds, find_doubts
from cxr_triage.triage.scores import score_evidence

UNLABELLED = ""
# Of what a class could be mistaken for. With fewer, a site cannot show that it is not.
FEWEST_RIVALS = 20
_RIVALS: dict[Label, list[tuple[str, ...]]] = {
    "normal": [("pneumonia", "covid19", "other")],
    "pneumonia": [("normal",), ("covid19",)],
    "covid19": [("normal",), ("pneumonia",)],
}
PROMISE = (
    " Tuned since: no threshold is lower, and none lets more of the remembered calibration chests, "
    "or of the site's, be predicted wrongly."
)


@dataclass(frozen=True)
class Change:
    """Chests under the parent, and under a tuned head that was not fitted to them."""

    before: Labelled
    after: Evidence


def list_unproven(labels: Sequence[str] | NDArray[np.str_]) -> list[Label]:
    return [
        label
        for label, rivals in _RIVALS.items()
        if any(np.isin(labels, rival).sum() < FEWEST_RIVALS for rival in rivals)
    ]


def tighten_thresholds(parent: Bundle, home: Change, site: Change) -> Thresholds:
    """Raise each until no group of chests has more wrong predictions than under the parent.

    A class that the site's labels cannot prove is predicted no more often there than it was.
    """
    old = parent.calibration.thresholds
    confidence, unproven = dict(old.confidence), list_unproven(site.before.labels)
    for change in (home, site):
        harms, labelled = list_harms(change.before), change.before.labels != UNLABELLED
        for label in CLASSES:
            before = _find_passing(parent, change.before.evidence, label) > 0
            after = _find_passing(parent, change.after, label)
            groups = [rows & labelled for rows, _ in harms[label]]
            if change is site and label in unproven:
                groups.append(np.ones_like(labelled))
            for rows in groups:
                surest = np.sort(np.append(after[rows], 0))[::-1]
                confidence[label] = max(confidence[label], float(surest[before[rows].sum()]))
    guarantee = old.guarantee.removesuffix(PROMISE) + PROMISE
    return old.model_copy(update={"confidence": confidence, "guarantee": guarantee})


def _find_passing(parent: Bundle, evidence: Evidence, label: Label) -> NDArray[np.float64]:
    """The confidence of each chest that the parent's rule predicts as `label`, and else 0."""
    scores = score_evidence(evidence, parent.density, parent.calibration.scaling)
    referred = find_doubts(scores, parent.density.radii, parent.calibration.thresholds).referred
    return np.where(~referred & (scores.leaning == CLASSES.index(label)), scores.confidence, 0)
