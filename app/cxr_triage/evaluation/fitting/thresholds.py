"""Set the referral thresholds on a calibration set, each with the bound that it keeps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.fitting.labelled import Labelled
from cxr_triage.triage.bundle import Calibration
from cxr_triage.triage.decision import CLASS_NAMES, CLASSES, Label
from cxr_triage.triage.density import ChestDistribution, DensityFilter
from cxr_triage.triage.gates import frontal_chest_log_odds
from cxr_triage.triage.referral import Thresholds, find_doubts
from cxr_triage.triage.scores import Scaling, Scores, score_evidence

# The share of calibration chests that the margin alone refers.
MARGIN_REFERRAL_RATE = 0.1
MISLABEL_RATE = 0.01
# Some diseased patients have a clear chest. Held to 1% in expectation too, a few hundred cases
# would let one or two such chests set the threshold, and nearly every normal chest be referred.
EXPECTED_DISEASE_AS_NORMAL_RATE = 0.015
OTHER_AS_NORMAL_RATE = 0.03
# Nothing less sure than this is predicted by default, however clean the calibration set.
LEAST_CONFIDENCE = 0.85
ERROR_BOUND_CONFIDENCE = 0.95
# The share of calibration chests that the picture head turns away.
GATE_RATE = 0.01
# Another hospital's chests lie farther out than any at home, and wrong pictures farther still.
GATE_REACH = 2.0
# Of a site's chests. Thresholds keep their bound only on those that nothing else was fitted to.
CALIBRATION_SHARE = 0.7
_DISEASES: tuple[Label, ...] = ("pneumonia", "covid19")


@dataclass(frozen=True)
class Goal:
    # In place of the default bounds: at most one of the two.
    referral_rate: float | None = None
    error_bound: float | None = None
    # A class that is always referred.
    withheld: Label | None = None

    def __post_init__(self) -> None:
        if self.referral_rate is not None and self.error_bound is not None:
            raise CxrTriageError(
                "two_goals", "Ask for a referral rate or an error bound, not both."
            )


@dataclass(frozen=True)
class Gate:
    frontal_chest_log_odds: float
    chest_distance: float


def fit_gate(chests: Labelled, distribution: ChestDistribution) -> Gate:
    log_odds = frontal_chest_log_odds(chests.evidence.picture_logits)
    distances = distribution.mahalanobis(chests.evidence.picture_features)
    return Gate(
        frontal_chest_log_odds=max(0.0, float(np.quantile(log_odds, GATE_RATE))),
        chest_distance=GATE_REACH * float(np.quantile(distances, 1 - GATE_RATE)),
    )


def require_enough(labels: Sequence[str], goal: Goal) -> None:
    """Refuse a calibration set too small for the bound, even if it held no error."""
    if goal.referral_rate is not None:
        return
    if goal.error_bound is not None:
        count = sum(label in CLASSES for label in labels)
        _require(count, _fewest_predictions(goal.error_bound), "chests that it can predict")
    else:
        count = sum(label in _DISEASES for label in labels)
        _require(count, math.ceil(1 / MISLABEL_RATE) - 1, "diseased chests")


def calibrate_thresholds(
    chests: Labelled, density: DensityFilter, scaling: Scaling, gate: Gate, goal: Goal
) -> Calibration:
    require_enough(chests.labels.tolist(), goal)
    scores = score_evidence(chests.evidence, density, scaling)
    margin_rate = MARGIN_REFERRAL_RATE
    if goal.referral_rate is not None:
        margin_rate = min(margin_rate, goal.referral_rate / 2)
    open_thresholds = Thresholds(
        confidence={label: float(label == goal.withheld) for label in CLASSES},
        margin=float(np.quantile(scores.margin, margin_rate)),
        frontal_chest_log_odds=gate.frontal_chest_log_odds,
        chest_distance=gate.chest_distance,
        guarantee="",
    )
    # A chest that is referred on other grounds passes no confidence threshold.
    referred = find_doubts(scores, density.radii, open_thresholds).referred
    contest = replace(scores, confidence=np.where(referred, 0, scores.confidence))
    if goal.referral_rate is not None:
        confidence, guarantee = _for_referral_rate(contest, goal.referral_rate)
    elif goal.error_bound is not None:
        confidence, guarantee = _for_error_bound(contest, chests, goal.error_bound)
    else:
        confidence, guarantee = _for_each_harm(contest, chests)
    if goal.withheld:
        confidence[goal.withheld] = 1.0
        guarantee += f" A chest that leans to {CLASS_NAMES[goal.withheld]} is always referred."
    deciles = np.quantile(scores.distances.min(axis=1), np.linspace(0.1, 0.9, 9))
    return Calibration(
        scaling=scaling,
        thresholds=open_thresholds.model_copy(
            update={"confidence": confidence, "guarantee": guarantee}
        ),
        distance_deciles=tuple(deciles),
    )


def conformal_threshold(confidences: NDArray[np.float64], rate: float) -> float:
    """The threshold that a new case like these exceeds with a chance of at most `rate`.

    With k of n above it, that chance is (k + 1) / (n + 1). Too few cases for the rate give
    the highest of them.
    """
    allowed = max(0, math.floor(rate * (len(confidences) + 1) + 1e-9) - 1)
    return float(np.sort(confidences)[-1 - allowed]) if len(confidences) else 0.0


def list_harms(chests: Labelled) -> dict[Label, list[tuple[NDArray[np.bool_], float]]]:
    """For each class, the groups of chests that must not get it, and the share of each that may."""
    labels = chests.labels
    diseased = np.isin(labels, _DISEASES)
    count = int(diseased.sum())
    cleared = min(EXPECTED_DISEASE_AS_NORMAL_RATE, (int(MISLABEL_RATE * count) + 1) / (count + 1))
    # A disease's bound holds in each source, or one large hospital would hide the rest.
    by_source = [chests.sources == source for source in np.unique(chests.sources)]
    return {
        "normal": [(diseased, cleared), (labels == "other", OTHER_AS_NORMAL_RATE)],
        **{
            disease: [(rows & (labels != disease), MISLABEL_RATE) for rows in by_source]
            for disease in _DISEASES
        },
    }


def _for_each_harm(scores: Scores, chests: Labelled) -> tuple[dict[Label, float], str]:
    labels, must_not_pass = chests.labels, list_harms(chests)
    diseased, cleared = must_not_pass["normal"][0]
    count = int(diseased.sum())
    thresholds: dict[Label, float] = {}
    unproven = ""
    for index, label in enumerate(CLASSES):
        passing = np.where(scores.leaning == index, scores.confidence, 0)
        bounds = [conformal_threshold(passing[rows], rate) for rows, rate in must_not_pass[label]]
        thresholds[label] = max(LEAST_CONFIDENCE, *bounds)
        if not (labels == label).any():
            thresholds[label] = 1.0
            unproven += f" With no example of it, {CLASS_NAMES[label]} is never predicted."
    return thresholds, (
        f"Conformal bounds from {len(labels)} chests. At most {MISLABEL_RATE:.0%} of their {count} "
        f"diseased ones are predicted normal. On new chests like them, in expectation, at most "
        f"{cleared:.1%} are, and in each source at most {MISLABEL_RATE:.0%} of chests without a "
        "disease are predicted to have it (1 in n + 1, where a source has only n < 99 such chests)."
        + unproven
    )


def _for_referral_rate(scores: Scores, rate: float) -> tuple[dict[Label, float], str]:
    ranked = np.sort(scores.confidence)
    threshold = float(np.append(0, ranked)[round(rate * len(ranked))])
    return dict.fromkeys(CLASSES, threshold), (
        f"Refers {np.mean(ranked <= threshold):.1%} of {len(ranked)} calibration chests "
        f"({rate:.1%} was asked for). It sets no bound on errors, nor on disease predicted normal."
    )


def _for_error_bound(
    scores: Scores, chests: Labelled, bound: float
) -> tuple[dict[Label, float], str]:
    """Learn-then-Test: exact binomial tests, from few predictions to many, until one fails."""
    risk = 1 - ERROR_BOUND_CONFIDENCE
    needed = _fewest_predictions(bound)
    order = np.argsort(-scores.confidence)[: np.count_nonzero(scores.confidence)]
    _require(len(order), needed, "chests that it can predict")

    errors = np.cumsum((scores.leaning != chests.class_indices)[order])
    # Starting later than the least that could pass lets the first test survive an error.
    counts = np.arange(max(needed, len(order) // 3), len(order) + 1)
    passed = np.logical_and.accumulate(binom.cdf(errors[counts - 1], counts, bound) <= risk)
    if not passed[0]:
        first, wrong = counts[0], errors[counts[0] - 1]
        sizes = np.arange(first, 100 * needed + first)
        enough = sizes[binom.cdf(np.ceil(sizes * wrong / first), sizes, bound) <= risk]
        remedy = (
            f"At that rate it needs about {enough[0] * len(scores.confidence) // first} chests."
            if enough.size
            else "More cases will not help at that rate: ask for a looser bound."
        )
        raise CxrTriageError(
            "bound_not_met",
            f"{wrong} of the {first} surest predictions are wrong, which does not show an error "
            f"of at most {bound:.1%}. {remedy}",
        )
    count = counts[passed][-1]
    threshold = float(np.append(scores.confidence[order], 0)[count])
    return dict.fromkeys(CLASSES, threshold), (
        f"Learn-then-Test on {len(scores.confidence)} chests: with {ERROR_BOUND_CONFIDENCE:.0%} "
        f"confidence, at most {bound:.1%} of predictions on chests like them are wrong "
        f"({errors[count - 1]} of {count} were)."
    )


def _fewest_predictions(bound: float) -> int:
    return math.ceil(math.log(1 - ERROR_BOUND_CONFIDENCE) / math.log(1 - bound))


def _require(count: int, needed: int, what: str) -> None:
    if count < needed:
        raise CxrTriageError(
            "too_few_cases",
            f"This bound needs at least {needed} {what} in the calibration split, which has "
            f"{count}. That is about {math.ceil(needed / CALIBRATION_SHARE)} in a site's manifest "
            "without splits. With fewer, ask for a referral rate or a looser error bound.",
        )
