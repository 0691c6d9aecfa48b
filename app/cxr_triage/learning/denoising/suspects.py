"""Label denoising by centroid distances, a test for two modes, and Otsu's cut (Sarker 2021).

The dissertation measures the distances in the features of a network that has trained on the very
labels. On chests, hard cases then lie as far out as wrong ones, and a rare class's centroid lands
among the common chests that were mislabelled into it. So here a picture's place is its chance of
each class, given its label and a head that never saw its patient.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.signal import find_peaks
from scipy.special import softmax
from scipy.stats import mannwhitneyu
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict

from cxr_triage.errors import CxrTriageError

COMPONENTS = 256
FOLDS = 10
RIDGE_PENALTIES = (0.1, 0.3, 1, 3, 10, 30, 100)
# A label with fewer pictures, or whose pictures the head cannot pick out, is not judged: all of
# them would look wrong.
LEAST_PICTURES = 10
SIGNIFICANCE = 0.001
# Distances run from 0 to the square root of 2.
DISTANCES = np.linspace(-0.2, 1.6, 361)
BANDWIDTH = 0.1
# A peak is a mode if the density falls by this share of its height on either side.
LEAST_DIP = 0.02
# Where a few clusters leave it open, the head is taken to be about this sure, not the labels right.
_SHARPNESS = 3
# The share of wrong labels starts from this many made-up wrong and right ones.
_PRIOR_WRONG, _PRIOR_RIGHT = 0.5, 5
# Of the priors on each weight of the softmax, and on the log odds of each kind of mistake
# against their common rate.
# With a few hundred pictures, looser weights explain wrong labels away as an unsure head.
_WEIGHT_VARIANCE, _KIND_VARIANCE = 0.5, 4
# With a rate for every kind, some of the head's own mistakes pass for wrong labels. So those rates
# are used only where they put the share of wrong labels this much higher.
_LEAST_GAIN = 0.03

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Findings:
    """Arrays have a row for each picture. One whose label is not judged lies at distance 0."""

    judged_labels: list[str]
    distances: Floats
    # The likeliest of the other labels, and the chance that the given one is wrong.
    rivals: NDArray[np.str_]
    chances_wrong: Floats
    # The estimated share of wrong labels, those that cannot be found included.
    noise: float
    # At each of `DISTANCES`.
    density: Floats
    # None where the distances have one mode.
    cut: float | None

    @property
    def suspect(self) -> NDArray[np.bool_]:
        return self.distances > (np.inf if self.cut is None else self.cut)


def reduce_features(blocks: Sequence[NDArray[np.float32]]) -> Floats:
    """The leading components of each block of features, so scaled that the blocks weigh alike."""
    reduced = []
    for block in blocks:
        standard = (block - block.mean(axis=0)) / (block.std(axis=0) + np.float32(1e-3))
        count = min(COMPONENTS, *block.shape)
        pca = PCA(count, copy=False, svd_solver="randomized", iterated_power=2, random_state=0)
        # Pictures that are all alike have no variance to explain.
        with np.errstate(invalid="ignore"):
            points = pca.fit_transform(standard).astype(float)
        reduced.append(points / np.sqrt(points.var(axis=0).sum() * len(blocks) + 1e-12))
    return np.hstack(reduced)


def find_suspects(
    points: Floats,
    labels: NDArray[np.str_],
    patients: NDArray[np.str_],
    seed: int = 0,
) -> Findings:
    """`points` are from `reduce_features`, of a network that never trained on these labels."""
    names, counts = np.unique(labels, return_counts=True)
    names = _require_two(names[counts >= LEAST_PICTURES], f"{LEAST_PICTURES} pictures or more")
    given = labels[:, None] == names
    scores = _score_held_out(points, given, patients, seed)
    learnt = [
        mannwhitneyu(score[own], score[~own], alternative="greater").pvalue < SIGNIFICANCE
        for score, own in zip(scores.T, given.T, strict=True)
    ]
    names = _require_two(names[learnt], "pictures that can be told from the rest")
    judged = np.isin(labels, names)
    given = given[judged][:, learnt]
    places, noise = _weigh_labels(scores[judged][:, learnt], given, free=names == "normal")
    freely = _weigh_labels(scores[judged][:, learnt], given, free=np.ones(len(names), bool))
    if freely[1] > noise + _LEAST_GAIN:
        places, noise = freely

    leaning = places.argmax(axis=1)
    centroids = np.eye(len(names))
    for index in np.unique(leaning):
        centroids[index] = np.median(places[leaning == index], axis=0)
    distances, chances_wrong = np.zeros((2, len(labels)))
    distances[judged] = np.linalg.norm(places - given @ centroids, axis=1)
    chances_wrong[judged] = 1 - places[given]
    rivals = labels.copy()
    rivals[judged] = names[np.where(given, -1, places).argmax(axis=1)]
    density = estimate_density(distances[judged])
    return Findings(
        judged_labels=names.tolist(),
        distances=distances,
        rivals=rivals,
        chances_wrong=chances_wrong,
        noise=noise,
        density=density,
        cut=cut_by_otsu(distances[judged]) if has_two_modes(density) else None,
    )


def estimate_density(distances: Floats, bandwidth: float = BANDWIDTH) -> Floats:
    """A Gaussian kernel's estimate at `DISTANCES`, as a share of the pictures at each."""
    kernels = (np.exp(-0.5 * ((distances - at) / bandwidth) ** 2).sum() for at in DISTANCES)
    density = np.fromiter(kernels, float)
    return np.asarray(density / density.sum())


def has_two_modes(density: Floats) -> bool:
    peaks, _ = find_peaks(density, prominence=LEAST_DIP * density)
    return len(peaks) > 1


def cut_by_otsu(values: Floats) -> float:
    """The cut with the largest variance between its two sides; exact, where a histogram rounds."""
    ordered = np.sort(values)
    below = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])
    last = between.argmax()
    return float(ordered[last : last + 2].mean())


def _require_two(names: NDArray[np.str_], what: str) -> NDArray[np.str_]:
    if len(names) < 2:
        found = f"only {names[0]} has" if len(names) else "none has"
        message = f"Two labels must have {what}, and {found}. Add more labelled chests."
        raise CxrTriageError("too_few_cases", message)
    return names


def _score_held_out(
    points: Floats, given: NDArray[np.bool_], patients: NDArray[np.str_], seed: int
) -> Floats:
    """Each picture's scores from a ridge head fitted on other patients, at the best penalty."""
    if len(set(patients)) < FOLDS:
        message = f"The pictures are of {len(set(patients))} patients, and {FOLDS} are needed."
        raise CxrTriageError("too_few_cases", message)
    head = Ridge(np.repeat(RIDGE_PENALTIES, given.shape[1]))
    targets = np.tile(given, len(RIDGE_PENALTIES)).astype(float)
    folds = GroupKFold(FOLDS, shuffle=True, random_state=seed % 2**32)
    predicted = cross_val_predict(head, points, targets, groups=patients, cv=folds)
    scores = np.split(predicted, len(RIDGE_PENALTIES), axis=1)
    return np.asarray(min(scores, key=lambda each: np.square(each - given).sum()))


def _weigh_labels(
    scores: Floats, given: NDArray[np.bool_], free: NDArray[np.bool_]
) -> tuple[Floats, float]:
    """Each picture's chance of each class given its label too, and the share of wrong labels.

    The scores give the true class by a softmax. A table then turns class into label: mistakes
    share one rate, but those that end in a `free` label have a rate for each class. All are fitted
    at once: wrong labels among the plainest pictures tell the rates.
    """
    classes = given.shape[1]
    inputs = np.column_stack([scores / scores.std(), np.ones(len(scores))])
    start = _SHARPNESS * np.eye(classes + 1, classes)
    wrong = 1 - np.eye(classes)
    made_up = np.where(wrong, _PRIOR_WRONG / (classes - 1), _PRIOR_RIGHT) / classes

    def infer(values: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        weights, kinds, common = np.split(values, [start.size, -1])
        weights, kinds = weights.reshape(start.shape), kinds.reshape(wrong.shape)
        table = softmax((common + kinds * free) * wrong, axis=1)
        chances = softmax(inputs @ weights, axis=1)
        return weights - start, kinds, table, chances, chances * (given @ table.T)

    def loss(values: Floats) -> tuple[float, Floats]:
        moved, kinds, table, chances, joint = infer(values)
        likelihood = joint.sum(axis=1, keepdims=True)
        places = joint / likelihood
        counts = places.T @ given + made_up
        by_cell = (counts.sum(axis=1, keepdims=True) * table - counts) * wrong
        by_weight = inputs.T @ (chances - places) + moved / _WEIGHT_VARIANCE
        by_kind = by_cell * free + kinds / _KIND_VARIANCE
        strain = (moved**2).sum() / _WEIGHT_VARIANCE + (kinds**2).sum() / _KIND_VARIANCE
        misfit = strain / 2 - np.log(likelihood).sum() - (made_up * np.log(table)).sum()
        return misfit, np.r_[by_weight.ravel(), by_kind.ravel(), by_cell.sum()]

    first = np.r_[start.ravel(), np.zeros(wrong.size), -2.5]
    # At the common rate, a mistake is never likelier than the right label.
    bounds = [(-50, 50)] * (len(first) - 1) + [(-20, 0)]
    *_, joint = infer(minimize(loss, first, jac=True, bounds=bounds).x)
    places = joint / joint.sum(axis=1, keepdims=True)
    return places, float(1 - places[given].mean())
