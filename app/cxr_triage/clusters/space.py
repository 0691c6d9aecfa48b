"""Where one bundle's features lie, once likeness is more than their class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cxr_triage.triage.density import l2_normalise

DIMENSIONS = 32

Points = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Space:
    mean: NDArray[np.float32]
    axes: NDArray[np.float32]

    @classmethod
    def fit(cls, features: NDArray[np.float32]) -> Self:
        """Principal axes, half whitened.

        Training draws each class together, so two axes hold nearly all of the variance and would
        drown the rest. Full whitening loses the classes instead.
        """
        unit = l2_normalise(features)
        variances, axes = np.linalg.eigh(np.cov(unit, rowvar=False))
        scaled = axes[:, -DIMENSIONS:] / np.maximum(variances[-DIMENSIONS:], 1e-8) ** 0.25
        return cls(unit.mean(axis=0), scaled.astype(np.float32))

    def place(self, features: NDArray[np.float32]) -> Points:
        """Unit vectors, so that the product of two is their likeness, from -1 to 1."""
        return l2_normalise((l2_normalise(features) - self.mean) @ self.axes)


def find_nearest(points: Points, centroids: Points) -> NDArray[np.intp]:
    nearest: NDArray[np.intp] = ((centroids**2).sum(axis=1) - 2 * points @ centroids.T).argmin(1)
    return nearest


def assign_groups(
    points: Points, leanings: NDArray[np.str_], centroids: Points, classes: Sequence[str]
) -> NDArray[np.intp]:
    """Each point's nearest centroid of the class that it leans to; -1 where that has none."""
    groups = np.full(len(points), -1)
    for label in set(classes):
        own = np.flatnonzero(np.array(classes) == label)
        groups[leanings == label] = own[find_nearest(points[leanings == label], centroids[own])]
    return groups


def rank_highest(scores: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Where the highest scores are, the highest first."""
    # That many of a sample's scores reach this floor, so all that are wanted do.
    sample = np.sort(scores[:: max(1, len(scores) // (64 * count))])
    above = np.flatnonzero(scores >= sample[-count:].min(initial=np.inf))
    return above[np.argsort(-scores[above], kind="stable")[:count]]
