"""Other ways to choose whom to refer, compared with the confidence on the same leanings."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cxr_triage.evaluation import metrics
from cxr_triage.evaluation.fitting.density import fit_density_filter
from cxr_triage.evaluation.intervals import Estimate, Weights, estimate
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
    "confidence": "Combined confidence, as served",
    "softmax_response": "Softmax response",
    "margin": "Centroid margin, as bundled",
    "margin_with_masks": "Centroid margin with masks",
    "margin_without_masks": "Centroid margin without masks",
    "margin_with_dropout": "Centroid margin with dropout",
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
    aurc: Estimate
    # This score's area less the confidence's, resampled in pairs: above zero, it does worse.
    excess: Estimate
    referral: list[metrics.AtReferral]
    curve: list[tuple[float, float]]


@dataclass(frozen=True, slots=True)
class Comparison:
    """The scores, between the areas of referring at random and of referring every error first."""

    scores: dict[str, ScoreResult]
    random_aurc: float
    perfect_aurc: float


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


def compare_scores(chests: Sequence[Judged], scorers: dict[str, Scorer]) -> Comparison | None:
    """Each of `SCORES` that can be had. Each refers first a chest that was turned away."""
    chests = [chest for chest in chests if chest.row.label in CLASSES]
    passed = [chest for chest in chests if chest.features is not None]
    if not passed:
        return None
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
    errors_first = metrics.referral_order(np.where(outcomes.wrong, 0.0, 1.0))
    once = np.ones((1, len(chests)))
    return Comparison(
        {name: _measure(outcomes, order, orders["confidence"]) for name, order in orders.items()},
        random_aurc=float(outcomes.wrong.mean()),
        perfect_aurc=float(metrics.area_under_risk_coverage(outcomes.wrong, errors_first, once)[0]),
    )


def _measure(outcomes: Outcomes, order: NDArray[np.intp], served: NDArray[np.intp]) -> ScoreResult:
    area = partial(metrics.area_under_risk_coverage, outcomes.wrong)

    def excess(weights: Weights) -> NDArray[np.float64]:
        return area(order, weights) - area(served, weights)

    return ScoreResult(
        aurc=estimate(partial(area, order), outcomes.patients),
        excess=estimate(excess, outcomes.patients),
        referral=metrics.referral_table(outcomes, order),
        curve=metrics.risk_coverage_curve(outcomes.wrong, order),
    )


def _margin(density: DensityFilter, features: NDArray[np.float32]) -> NDArray[np.float32]:
    nearest = np.sort(density.distances(features), axis=1)
    return nearest[:, 1] - nearest[:, 0]
