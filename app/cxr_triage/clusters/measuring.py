"""How well a chest's group foretells its verdict, beside one centroid for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from cxr_triage.clusters.fitting import VERDICTS, Chests, Fit, fit_groups
from cxr_triage.clusters.space import find_nearest
from cxr_triage.triage import CLASSES
from cxr_triage.triage.density import l2_normalise

FOLDS = 4

# For each chest, the chance of each of `VERDICTS`.
Chances = NDArray[np.float64]
# Puts each chest in a numbered cell.
Partition = Callable[[Chests], NDArray[np.intp]]


@dataclass(frozen=True)
class Score:
    accuracy: float
    balanced_accuracy: float
    log_loss: float

    @classmethod
    def of(cls, chances: Chances, verdicts: NDArray[np.str_]) -> Self:
        truth = _number(verdicts, VERDICTS)
        right = chances.argmax(axis=1) == truth
        return cls(
            float(right.mean()),
            float(np.mean([right[truth == verdict].mean() for verdict in np.unique(truth)])),
            float(-np.log(chances[np.arange(len(truth)), truth]).mean()),
        )


def list_partitions(fit: Fit, known: Chests) -> dict[str, Partition]:
    """The groups, after the plainer ways to divide the same chests."""
    unit = l2_normalise(known.features)
    means = np.stack([unit[known.verdicts == v].mean(axis=0) for v in np.unique(known.verdicts)])
    return {
        "one centroid per class": lambda chests: find_nearest(l2_normalise(chests.features), means),
        "the model's leaning": lambda chests: _number(chests.leanings, CLASSES),
        "groups": lambda chests: fit.assign(chests) + 1,
    }


def foretell(partition: Partition, known: Chests, new: Chests) -> Chances:
    """The verdicts of the known chests in each new one's cell, with one of each kind added."""
    old_cells, new_cells = partition(known), partition(new)
    counts = np.ones((max(old_cells.max(), new_cells.max()) + 1, len(VERDICTS)))
    np.add.at(counts, (old_cells, _number(known.verdicts, VERDICTS)), 1)
    chances: Chances = (counts / counts.sum(axis=1, keepdims=True))[new_cells]
    return chances


def cross_validate(
    chests: Chests, per_class: int, seed: int, on_fold: Callable[[int], None]
) -> dict[str, Score]:
    """Each chest is foretold by groups that were fitted without its patient."""
    chances: dict[str, Chances] = {}
    folds = GroupKFold(FOLDS, shuffle=True, random_state=seed)
    for fold, (fitted, held) in enumerate(folds.split(chests.features, groups=chests.patients)):
        on_fold(fold)
        known = chests.take(fitted)
        for name, partition in list_partitions(fit_groups(known, per_class, seed), known).items():
            table = chances.setdefault(name, np.empty((len(chests.verdicts), len(VERDICTS))))
            table[held] = foretell(partition, known, chests.take(held))
    return {name: Score.of(table, chests.verdicts) for name, table in chances.items()}


def _number(labels: NDArray[np.str_], names: tuple[str, ...]) -> NDArray[np.intp]:
    numbers: NDArray[np.intp] = (labels[:, None] == np.array(names)).argmax(axis=1)
    return numbers
