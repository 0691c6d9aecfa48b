"""The shortcut audit: does the model read the lungs, or where the picture came from?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cxr_triage.evaluation.intervals import (
    Estimate,
    Flags,
    Share,
    Weights,
    estimate,
    measure_shares,
)
from cxr_triage.evaluation.judging import Judged
from cxr_triage.evaluation.manifest import CHEST_LABELS
from cxr_triage.evaluation.outcomes import (
    COVID19,
    NORMAL,
    PNEUMONIA,
    Outcomes,
    class_probabilities,
    number_patients,
    stack_features,
)
from cxr_triage.evaluation.selection import sample

FOLDS = 5
MOST_OF_EACH_SOURCE = 400
MOST_SOURCES = 10


@dataclass(frozen=True, slots=True)
class SourceProbe:
    """How well a linear model names the source, as balanced accuracy."""

    # None for all labels together.
    label: str | None
    sources: dict[str, int]
    from_features: Estimate
    # What the mix of labels alone gives away. None within one label.
    from_label: Estimate | None


@dataclass(frozen=True, slots=True)
class Discrimination:
    accuracy: Share
    # Areas under the ROC curve; None when one side has no case.
    auc_diseased_against_normal: Estimate | None
    auc_covid19_against_pneumonia: Estimate | None


@dataclass(frozen=True, slots=True)
class Blanking:
    intact: Discrimination
    blanked: Discrimination
    commonest_class_share: float
    mean_share_of_frame: float


def probe_sources(chests: Sequence[Judged]) -> list[SourceProbe]:
    """Overall, then within each label that at least two sources have enough patients of."""
    passed = [chest for chest in chests if chest.features is not None]
    probes = [_probe(passed, None)]
    probes += [_probe([c for c in passed if c.row.label == label], label) for label in CHEST_LABELS]
    return [probe for probe in probes if probe]


def _probe(chests: Sequence[Judged], label: str | None) -> SourceProbe | None:
    by_source = defaultdict(list)
    for chest in chests:
        by_source[chest.row.source].append(chest)
    largest = sorted(by_source, key=lambda source: -len(by_source[source]))[:MOST_SOURCES]
    drawn = {source: sample(by_source[source], MOST_OF_EACH_SOURCE) for source in largest}
    drawn = {s: group for s, group in drawn.items() if number_patients(group).max() + 1 >= FOLDS}
    if len(drawn) < 2:
        return None

    chests = [chest for group in drawn.values() for chest in group]
    sources = [chest.row.source for chest in chests]
    outcomes = Outcomes.of(chests)
    splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
    folds = list(splitter.split(sources, sources, outcomes.patients))

    members = np.equal.outer(np.array(sources), list(drawn))

    def tell_source(inputs: NDArray[np.floating]) -> Estimate:
        probe = LogisticRegression(alpha=10, class_weight="balanced", max_iter=500)
        named = cross_val_predict(make_pipeline(StandardScaler(), probe), inputs, sources, cv=folds)
        right = members & (named == sources)[:, None]
        return estimate(lambda w: (w @ right / (w @ members)).mean(axis=1), outcomes.patients)

    labels = np.eye(len(CHEST_LABELS))[outcomes.truth]
    return SourceProbe(
        label=label,
        sources={source: len(group) for source, group in drawn.items()},
        from_features=tell_source(stack_features(chests)),
        from_label=None if label else tell_source(labels),
    )


def measure_blanking(chests: Sequence[Judged]) -> Blanking | None:
    pairs = [(chest, chest.blanked) for chest in chests if chest.blanked]
    if not pairs:
        return None
    intact = [chest for chest, _ in pairs]
    return Blanking(
        intact=_discrimination(intact),
        blanked=_discrimination([replace(c, decision=blanked.decision) for c, blanked in pairs]),
        commonest_class_share=float(np.bincount(Outcomes.of(intact).truth).max() / len(intact)),
        mean_share_of_frame=float(np.mean([blanked.share_of_frame for _, blanked in pairs])),
    )


def _discrimination(chests: Sequence[Judged]) -> Discrimination:
    # Blanking can shift every leaning one way and still leave the classes apart: the AUC shows it.
    outcomes = Outcomes.of(chests)
    chances = class_probabilities(chest.decision for chest in chests)
    diseased = outcomes.truth != NORMAL
    covid19, pneumonia = chances[diseased, COVID19], chances[diseased, PNEUMONIA]
    question = {"accuracy": (~outcomes.wrong, np.ones_like(diseased))}
    return Discrimination(
        accuracy=measure_shares(question, outcomes.patients)["accuracy"],
        auc_diseased_against_normal=_auc(diseased, 1 - chances[:, NORMAL], outcomes.patients),
        auc_covid19_against_pneumonia=_auc(
            outcomes.truth[diseased] == COVID19,
            np.arctan2(covid19, pneumonia),
            outcomes.patients[diseased],
        ),
    )


def _auc(
    positive: Flags, score: NDArray[np.float64], patients: NDArray[np.intp]
) -> Estimate | None:
    if positive.all() or not positive.any():
        return None
    negatives = np.flatnonzero(~positive)[score[~positive].argsort()]
    below = score[negatives].searchsorted(score[positive], "left")
    not_above = score[negatives].searchsorted(score[positive], "right")

    def area(weights: Weights) -> NDArray[np.float64]:
        """The share of pairs in which the positive scores higher; a tie counts half."""
        passed = np.pad(weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
        wins = weights[:, positive] * (passed[:, below] + passed[:, not_above]) / 2
        areas: NDArray[np.float64] = wins.sum(axis=1) / (weights @ positive * passed[:, -1])
        return areas

    return estimate(area, patients)
