"""k-means inside each class that the model leans to."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from cxr_triage.clusters.space import Points, Space, assign_groups
from cxr_triage.evaluation.manifest import CHEST_LABELS
from cxr_triage.triage import CLASSES

GROUPS_PER_CLASS = 4
# Fewer could not show a pattern, and their centroid would come close to describing a person.
MIN_PATIENTS = 10
VERDICTS = CHEST_LABELS


@dataclass(frozen=True)
class Chests:
    """Labelled chests as one bundle sees them. Each array has one row a chest."""

    features: NDArray[np.float32]
    leanings: NDArray[np.str_]
    verdicts: NDArray[np.str_]
    patients: NDArray[np.str_]

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Fit:
    space: Space
    # One for each group. Within a class, the group with the most normal verdicts is the first.
    classes: list[str]
    centroids: Points

    def assign(self, chests: Chests) -> NDArray[np.intp]:
        points = self.space.place(chests.features)
        return assign_groups(points, chests.leanings, self.centroids, self.classes)


def fit_groups(chests: Chests, per_class: int = GROUPS_PER_CLASS, seed: int = 0) -> Fit:
    """The classes are leanings, not verdicts: a class's wrong labels would form a group of their
    own in the middle of another class, and claim that one's chests."""
    space = Space.fit(chests.features)
    classes: list[str] = []
    centroids = []
    for label in CLASSES:
        own = chests.take(chests.leanings == label)
        found = _divide(space.place(own.features), own, per_class, seed)
        classes += [label] * len(found)
        centroids.append(found)
    return Fit(space, classes, np.concatenate(centroids))


def _divide(points: Points, chests: Chests, most: int, seed: int) -> Points:
    """As many centroids as leave each with enough patients."""
    most = min(most, len(set(chests.patients)) // MIN_PATIENTS, len(np.unique(points, axis=0)))
    for count in range(most, 0, -1):
        means = KMeans(count, n_init=10, random_state=seed).fit(points)
        groups = [means.labels_ == group for group in range(count)]
        if all(len(set(chests.patients[group])) >= MIN_PATIENTS for group in groups):
            abnormal = [(chests.verdicts[group] != "normal").mean() for group in groups]
            ordered: Points = means.cluster_centers_[np.argsort(abnormal, kind="stable")]
            return ordered
    return points[:0]
