"""The served network's evidence on labelled chests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cxr_triage.evaluation.manifest import Row
from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.network import Evidence


@dataclass(frozen=True)
class Labelled:
    evidence: Evidence
    labels: NDArray[np.str_]
    sources: NDArray[np.str_]

    @classmethod
    def of(cls, rows: Sequence[Row], evidence: Sequence[Evidence]) -> Self:
        labels, sources = zip(*((row.label, row.source) for row in rows), strict=True)
        return cls(Evidence.concatenate(evidence), np.array(labels), np.array(sources))

    def take(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(self.evidence.take(rows), self.labels[rows], self.sources[rows])

    @property
    def class_indices(self) -> NDArray[np.intp]:
        """Each label's place in `CLASSES`; -1 for `other`."""
        return np.select([self.labels == label for label in CLASSES], range(len(CLASSES)), -1)
