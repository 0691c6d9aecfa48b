"""The measures of a classifier that may refer."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cxr_triage.evaluation.intervals import Flags, Share, Weights, measure_shares
from cxr_triage.evaluation.manifest import CHEST_LABELS
from cxr_triage.evaluation.outcomes import COVID19, NORMAL, OTHER, PNEUMONIA, Outcomes
from cxr_triage.triage.decision import CLASSES

REFERRAL_PERCENTS = (0, 10, 20, 30)
_CURVE_POINTS = 200
_CALIBRATION_BINS = 10
_LEAST_IN_BIN = 20


@dataclass(frozen=True, slots=True)
class AtReferral:
    """Figures over the cases that are kept when the least sure are referred."""

    percent: int
    referred: int
    accuracy: Share
    # Of all the wrong leanings, those that were referred.
    errors_referred: float | None
    sensitivity: dict[str, Share]
    ppv: dict[str, Share]


@dataclass(frozen=True, slots=True)
class CalibrationBin:
    confidence: float
    right: Share


@dataclass(frozen=True, slots=True)
class Reliability:
    bins: list[CalibrationBin]
    expected_error: float | None


def referral_order(score: NDArray[np.floating]) -> NDArray[np.intp]:
    """Lowest first. Ties fall at random, since a manifest's order often follows the label."""
    return np.lexsort((np.random.default_rng(0).random(len(score)), score))


def keep_surest(weights: Weights, order: NDArray[np.intp], percent: int) -> Weights:
    """What is left of each resample once this share, rounded down, has been referred."""
    ordered = weights[:, order]
    referred = ordered.sum(axis=1, keepdims=True) * percent // 100
    kept = np.empty_like(weights)
    kept[:, order] = np.clip(ordered.cumsum(axis=1) - referred, 0, ordered)
    return kept


def referral_table(cases: Outcomes, order: NDArray[np.intp]) -> list[AtReferral]:
    """For three-class chests that are referred in this order."""
    right = ~cases.wrong
    questions = {"accuracy": (right, np.ones_like(right))}
    for index, label in enumerate(CLASSES):
        questions[f"sensitivity {label}"] = (right, cases.truth == index)
        questions[f"ppv {label}"] = (right, cases.leaning == index)

    errors, table = int(cases.wrong.sum()), []
    for percent in REFERRAL_PERCENTS:
        keep = partial(keep_surest, order=order, percent=percent)
        shares = measure_shares(questions, cases.patients, keep)
        errors_kept = shares["accuracy"].total - shares["accuracy"].count
        table.append(
            AtReferral(
                percent=percent,
                referred=len(cases) - shares["accuracy"].total,
                accuracy=shares["accuracy"],
                errors_referred=(errors - errors_kept) / errors if errors else None,
                sensitivity={label: shares[f"sensitivity {label}"] for label in CLASSES},
                ppv={label: shares[f"ppv {label}"] for label in CLASSES},
            )
        )
    return table


MEASURES = {
    "accuracy": "Accuracy of the leaning",
    "predicted": "Share predicted",
    "wrong_among_predicted": "Wrong among predicted",
    "wrong_among_predicted_with_other": "Wrong among predicted, counting label other",
    "diseased_predicted_normal": "Diseased chests predicted normal",
    "non_covid19_predicted_covid19": "Chests without COVID-19 predicted COVID-19",
    "other_predicted_normal": "Label other predicted normal",
    "turned_away": "Real chests turned away",
}


def at_default_thresholds(outcomes: Outcomes) -> dict[str, Share]:
    """Each of `MEASURES`, for the decisions as they are served."""
    truth, predicted, wrong = outcomes.truth, outcomes.predicted, outcomes.wrong
    three_class = truth != OTHER
    cleared = predicted & (outcomes.leaning == NORMAL)
    called_covid19 = predicted & (outcomes.leaning == COVID19)
    questions = {
        "accuracy": (~wrong, three_class),
        "predicted": (predicted, three_class),
        "wrong_among_predicted": (wrong, predicted & three_class),
        "wrong_among_predicted_with_other": (wrong, predicted),
        "diseased_predicted_normal": (cleared, np.isin(truth, (PNEUMONIA, COVID19))),
        "non_covid19_predicted_covid19": (called_covid19, truth != COVID19),
        "other_predicted_normal": (cleared, truth == OTHER),
        "turned_away": (outcomes.turned_away, np.ones_like(predicted)),
    }
    return measure_shares(questions, outcomes.patients)


def confusion_matrix(outcomes: Outcomes, named: Flags, rest: str) -> dict[str, dict[str, int]]:
    """Counts by label, then by leaning where `named`, with all else under `rest`."""
    columns = (*CLASSES, rest)
    counts = np.zeros((len(CHEST_LABELS), len(columns)), int)
    np.add.at(counts, (outcomes.truth, np.where(named, outcomes.leaning, len(CLASSES))), 1)
    return {
        label: dict(zip(columns, row, strict=True))
        for label, row in zip(CHEST_LABELS, counts.tolist(), strict=True)
        if any(row)
    }


def area_under_risk_coverage(
    wrong: Flags, order: NDArray[np.intp], weights: Weights
) -> NDArray[np.float64]:
    """For each resample, the error rate among kept cases, averaged over every number kept."""
    surest_first = order[::-1]
    ordered = weights[:, surest_first]
    risk = (ordered * wrong[surest_first]).cumsum(axis=1) / ordered.cumsum(axis=1).clip(min=1)
    areas: NDArray[np.float64] = (ordered * risk).sum(axis=1) / ordered.sum(axis=1)
    return areas


def risk_coverage_curve(wrong: Flags, order: NDArray[np.intp]) -> list[tuple[float, float]]:
    """A bounded number of points (share kept, share wrong among them)."""
    errors = wrong[order[::-1]].cumsum()
    kept = np.unique(np.linspace(1, len(wrong), _CURVE_POINTS).round().astype(int))
    return [(n / len(wrong), int(errors[n - 1]) / n) for n in kept.tolist()]


def reliability(outcomes: Outcomes) -> Reliability:
    """Confidence against how often the leaning is right, in bins of equal size."""
    cases = outcomes.three_class
    cases = cases.take(~cases.turned_away)
    if not len(cases):
        return Reliability([], None)
    count = min(_CALIBRATION_BINS, max(1, len(cases) // _LEAST_IN_BIN))
    place = referral_order(cases.confidence).argsort() * count // len(cases)
    questions = {str(i): (~cases.wrong, place == i) for i in range(count)}
    bins = [
        CalibrationBin(float(cases.confidence[place == i].mean()), right)
        for i, right in enumerate(measure_shares(questions, cases.patients).values())
    ]
    gaps = sum(abs(b.confidence * b.right.total - b.right.count) for b in bins)
    return Reliability(bins, gaps / len(cases))
