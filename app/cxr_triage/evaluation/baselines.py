"""Other ways to choose whom to refer, compared with the confidence on the same leanings."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cxr_triage.evaluation import metrics
from cxr_triage.evaluation.fitting.density import fit_density_filter
from cxr_triage.evaluation.intervals import (
    Share,
    measure_shares,
    percentile_interval,
    resample_patients,
)
from cxr_triage.evaluation.judging import Judged, judge_rows
from cxr_triage.evaluation.manifest import ManifestError, Row
from cxr_triage.evaluation.outcomes import Outcomes, class_probabilities, stack_features
from cxr_triage.evaluation.selection import sample
from cxr_triage.evaluation.selective_net import fit_selection_head
from cxr_triage.triage import CLASSES, Triage
from cxr_triage.triage.density import DensityFilter

MOST_TRAINING_ROWS = 1500
LEAST_OF_EACH_CLASS = 20
DROPOUT_ROUNDS = 10
_CHUNK = 1024

SCORES = {
    "confidence": "Confidence (served)",
    "softmax_response": "Softmax response",
    "margin": "Centroid margin, as bundled",
    "margin_with_masks": "Margin with masks",
    "margin_without_masks": "Margin without masks",
    "margin_with_dropout": "Margin with dropout",
    "selective_net": "SelectiveNet, frozen features",
}

Scorer = Callable[[NDArray[np.float32]], NDArray[np.floating]]


@dataclass(frozen=True)
class FittedScorers:
    scorers: dict[str, Scorer]
    # How they were fitted, or why they were not.
    note: str


@dataclass(frozen=True, slots=True)
class ScoreResult:
    aurc: float
    aurc_interval: tuple[float, float]
    # This score's area less the confidence's, resampled in pairs: above zero, it does worse.
    excess_interval: tuple[float, float]
    accuracy: dict[int, Share]
    curve: list[tuple[float, float]]


def fit_scorers(triage: Triage, training: Sequence[Row]) -> FittedScorers:
    left_out = "The refitted margins and SelectiveNet are left out: they are fitted on train rows"
    if not training:
        return FittedScorers({}, f"{left_out}, and the manifests have none.")
    try:
        mapped = judge_rows(triage, sample(training, MOST_TRAINING_ROWS), "Fitting baselines")
    except ManifestError:
        return FittedScorers({}, f"{left_out}, and none of those files can be read.")
    chests = [chest for chest in mapped.results if chest.features is not None]
    counts = Counter(chest.row.label for chest in chests)
    if short := [label for label in CLASSES if counts[label] < LEAST_OF_EACH_CLASS]:
        lack = f"{LEAST_OF_EACH_CLASS} of each class, but {short[0]} has {counts[short[0]]}"
        return FittedScorers({}, f"{left_out} and need {lack} that pass the gates.")

    features, classes = stack_features(chests), Outcomes.of(chests).truth
    chances = class_probabilities(chest.decision for chest in chests)[
        np.arange(len(chests)), classes
    ]
    fit = partial(fit_density_filter, features, classes)
    scorers: dict[str, Scorer] = {
        "margin_with_masks": partial(_margin, fit()),
        "margin_without_masks": partial(_margin, fit(masks=False)),
        "margin_with_dropout": partial(_margin, fit(dropout_rounds=DROPOUT_ROUNDS)),
        "selective_net": fit_selection_head(features, -np.log(chances.clip(min=1e-6))),
    }
    return FittedScorers(
        scorers,
        f"The last three margins and SelectiveNet are fitted on the same {len(chests):,} train "
        "rows. SelectiveNet is its selection head alone, trained with its selective loss on "
        "frozen features; the original trains the whole network with it.",
    )


def compare_scores(chests: Sequence[Judged], scorers: dict[str, Scorer]) -> dict[str, ScoreResult]:
    """Each of `SCORES` that can be had. Each refers first a chest that was turned away."""
    chests = [chest for chest in chests if chest.row.label in CLASSES]
    passed = [chest for chest in chests if chest.features is not None]
    if not passed:
        return {}
    outcomes = Outcomes.of(chests)
    scores: dict[str, NDArray[np.floating]] = {
        "confidence": outcomes.confidence[~outcomes.turned_away],
        "softmax_response": class_probabilities(chest.decision for chest in passed).max(axis=1),
        "margin": np.array([chest.decision.margin for chest in passed]),
    }
    for name, scorer in scorers.items():
        chunks = (passed[start : start + _CHUNK] for start in range(0, len(passed), _CHUNK))
        scores[name] = np.concatenate([scorer(stack_features(chunk)) for chunk in chunks])

    orders = {}
    for name, score in scores.items():
        of_all = np.full(len(chests), -np.inf)
        of_all[~outcomes.turned_away] = score
        orders[name] = metrics.referral_order(of_all)
    areas = {name: _resample_areas(outcomes, order) for name, order in orders.items()}
    once = np.ones((1, len(chests)))
    return {
        name: ScoreResult(
            aurc=float(metrics.area_under_risk_coverage(outcomes.wrong, order, once)[0]),
            aurc_interval=percentile_interval(areas[name]),
            excess_interval=percentile_interval(areas[name] - areas["confidence"]),
            accuracy={p: _accuracy(outcomes, order, p) for p in metrics.REFERRAL_PERCENTS},
            curve=metrics.risk_coverage_curve(outcomes.wrong, order),
        )
        for name, order in orders.items()
    }


def _resample_areas(outcomes: Outcomes, order: NDArray[np.intp]) -> NDArray[np.float64]:
    area = partial(metrics.area_under_risk_coverage, outcomes.wrong, order)
    return np.concatenate([area(weights) for weights in resample_patients(outcomes.patients)])


def _accuracy(outcomes: Outcomes, order: NDArray[np.intp], percent: int) -> Share:
    question = {"accuracy": (~outcomes.wrong, np.ones(len(outcomes), np.bool_))}
    keep = partial(metrics.keep_surest, order=order, percent=percent)
    return measure_shares(question, outcomes.patients, keep)["accuracy"]


def _margin(density: DensityFilter, features: NDArray[np.float32]) -> NDArray[np.float32]:
    nearest = np.sort(density.distances(features), axis=1)
    return nearest[:, 1] - nearest[:, 0]
