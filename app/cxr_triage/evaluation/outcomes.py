"""Decisions beside their labels, as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cxr_triage.evaluation.intervals import Flags
from cxr_triage.evaluation.judging import Judged
from cxr_triage.evaluation.manifest import CHEST_LABELS
from cxr_triage.triage import CLASSES, Decision

NORMAL, PNEUMONIA, COVID19, OTHER = range(len(CHEST_LABELS))
TURNED_AWAY = -1


@dataclass(frozen=True, slots=True)
class Outcomes:
    """One entry a chest. Classes are indices into `CHEST_LABELS`."""

    truth: NDArray[np.intp]
    leaning: NDArray[np.intp]
    # Below every real confidence for a chest that was turned away.
    confidence: NDArray[np.float64]
    predicted: Flags
    patients: NDArray[np.intp]

    @classmethod
    def of(cls, chests: Sequence[Judged]) -> Self:
        decisions = [chest.decision for chest in chests]
        leanings = [CHEST_LABELS.index(d.leaning) if d.leaning else TURNED_AWAY for d in decisions]
        return cls(
            truth=np.array([CHEST_LABELS.index(chest.row.label) for chest in chests], np.intp),
            leaning=np.array(leanings, np.intp),
            confidence=np.array(
                [-1.0 if d.confidence is None else d.confidence for d in decisions]
            ),
            predicted=np.array([d.decision == "predict" for d in decisions], np.bool_),
            patients=number_patients(chests),
        )

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: Flags) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def three_class(self) -> Self:
        return self.take(self.truth != OTHER)

    @property
    def wrong(self) -> Flags:
        return np.not_equal(self.leaning, self.truth)

    @property
    def turned_away(self) -> Flags:
        return np.equal(self.leaning, TURNED_AWAY)


def number_patients(pictures: Sequence[Judged]) -> NDArray[np.intp]:
    numbers: dict[str, int] = {}
    keys = (picture.row.patient_key for picture in pictures)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def stack_features(chests: Iterable[Judged]) -> NDArray[np.float32]:
    """One row for each chest that passed the gates."""
    return np.stack([chest.features for chest in chests if chest.features is not None])


def class_probabilities(decisions: Iterable[Decision]) -> NDArray[np.float64]:
    """One row for each decision that has a leaning."""
    known = filter(None, (decision.probabilities for decision in decisions))
    return np.array([[chances[label] for label in CLASSES] for chances in known])
