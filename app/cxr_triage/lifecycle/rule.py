"""When a candidate is no worse than the serving bundle. docs/models.md states the rule.

Cases are sorted into cells by the pair of results that the two bundles give them, which needs no
verdict. Readers see mostly referred cases, but within a cell those that they saw stand for the
rest. The bounds come from Rubin's Bayesian bootstrap (1981) over that table, with one made-up case
against the candidate, which for a plain share gives Clopper and Pearson's bound. This needs NumPy
alone, since a server runs it.
"""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from cxr_triage.cases.schemas import ReviewLabel
from cxr_triage.triage import CLASSES

ALPHA = 0.05
DRAWS = 4000
LABELS: tuple[str, ...] = get_args(ReviewLabel)
# When looking ahead: the share of unread cases that will be read, and the most growth worth naming.
LEAST_SHARE_READ, MAX_GROWTH = 0.05, 1024

Finding = Literal["better", "no_worse", "undecided", "worse"]
Table = NDArray[np.float64]


class Result(NamedTuple):
    predicted: bool
    leaning: str | None


class Pair(NamedTuple):
    """One case under both bundles."""

    patient: Hashable
    serving: Result
    candidate: Result
    label: str | None = None
    # False for a prediction that somebody chose to read: it says nothing of those that nobody did.
    typical: bool = True


class Measure(NamedTuple):
    title: str
    # 1 where more is worse, and -1 where less is.
    harm: int
    # Whom the share is of.
    among: str


MEASURES = {
    "diseased_predicted_normal": Measure("Diseased predicted normal", 1, "diseased"),
    # With `other`, such as tuberculosis. Apart, so that those cannot dilute the measure above.
    "abnormal_predicted_normal": Measure("Abnormal predicted normal", 1, "abnormal"),
    "wrong_among_predicted": Measure("Wrong among predicted", 1, "predicted"),
    "accuracy": Measure("Accuracy of the leaning", -1, "normal or diseased"),
    "predicted": Measure("Share predicted", -1, "judged"),
}


class Difference(BaseModel):
    """In per cent and points. The figures are None while no case counts towards the measure."""

    serving: float | None
    candidate: float | None
    # With 95% confidence, the candidate is worse by no more than this.
    at_worst: float | None
    margin: float
    finding: Finding
    # Reviewed cases like these that would settle it; None if the figures do not point that way.
    more_needed: int | None = None


def count_hits(name: str, result: Result, label: str) -> tuple[bool, bool]:
    """Whether a case counts towards a measure's numerator, and towards its denominator."""
    diseased = label in CLASSES and label != "normal"
    abnormal, cleared = diseased or label == "other", result == (True, "normal")
    return {
        "diseased_predicted_normal": (diseased and cleared, diseased),
        "abnormal_predicted_normal": (abnormal and cleared, abnormal),
        "wrong_among_predicted": (result.predicted and result.leaning != label, result.predicted),
        "accuracy": (result.leaning == label, label in CLASSES),
        "predicted": (result.predicted, True),
    }[name]


def weigh(
    pairs: Sequence[Pair], margins: Mapping[str, float], unread_weight: float = 1.0
) -> dict[str, Difference]:
    """Each of `MEASURES`. A pair without a label stands for `unread_weight` cases."""
    cells = _Cells.of(pairs, unread_weight)
    reviewed = sum(pair.label is not None for pair in pairs)
    return {name: _Test(name, cells).conclude(margins[name], reviewed) for name in MEASURES}


def overall(differences: Mapping[str, Difference]) -> Finding:
    findings = {difference.finding for difference in differences.values()}
    order: tuple[Finding, ...] = ("worse", "undecided", "better")
    return next((finding for finding in order if finding in findings), "no_worse")


@dataclass(frozen=True)
class _Cells:
    """A row for each pair of results, and a column for each label. A patient counts once."""

    results: list[tuple[Result, Result]]
    read: Table
    typical: Table
    unread: Table
    unread_weight: float

    @classmethod
    def of(cls, pairs: Sequence[Pair], unread_weight: float) -> _Cells:
        results = sorted({(pair.serving, pair.candidate) for pair in pairs}, key=repr)
        rows = {cell: row for row, cell in enumerate(results)}
        read, typical = np.zeros((2, len(rows), len(LABELS)))
        unread = np.zeros((len(rows), 1))
        images = Counter(pair.patient for pair in pairs)
        for pair in pairs:
            row, weight = rows[pair.serving, pair.candidate], 1 / images[pair.patient]
            if pair.label is None:
                unread[row] += weight
            else:
                read[row, LABELS.index(pair.label)] += weight
                typical[row, LABELS.index(pair.label)] += weight * pair.typical
        return cls(results, read, typical, unread, unread_weight)

    def expect_unread(self) -> Table:
        """In a cell that no reader has seen, the serving bundle is taken to be right."""
        leanings = [serving.leaning or "other" for serving, _ in self.results]
        assumed = np.eye(len(LABELS))[[LABELS.index(leaning) for leaning in leanings]]
        shares = np.where(self.typical.any(axis=1, keepdims=True), self.typical, assumed)
        expected: Table = self.unread * shares / shares.sum(axis=1, keepdims=True)
        return expected

    def grow(self, factor: float) -> _Cells:
        unseen = ~self.typical.any(axis=1, keepdims=True)
        sampled = unseen * self.expect_unread() * self.unread_weight * LEAST_SHARE_READ
        typical = factor * self.typical + (factor - 1) * sampled
        return _Cells(
            self.results, factor * self.read, typical, factor * self.unread, self.unread_weight
        )


class _Test:
    def __init__(self, name: str, cells: _Cells) -> None:
        self.cells, self.sign = cells, MEASURES[name].harm
        counted = [
            [[count_hits(name, result, label) for result in cell] for label in LABELS]
            for cell in cells.results
        ]
        # By cell, label and bundle.
        self.hits, self.among = np.moveaxis(np.reshape(counted, (-1, len(LABELS), 2, 2)), -1, 0)
        expected = cells.read + cells.unread_weight * cells.expect_unread()
        self.totals = np.tensordot(expected, self.among, 2)
        self.shares = self._share(expected)
        # How much one more case of each kind would count against the candidate.
        pulls = (self.hits - self.shares * self.among) / np.maximum(self.totals, 1)
        self.pull = self.sign * (pulls[..., 1] - pulls[..., 0])

    def conclude(self, margin: float, reviewed: int) -> Difference:
        serving, candidate = (
            # With no verdict at all, a figure would only repeat the assumption about unread cases.
            float(100 * share) if total and reviewed else None
            for share, total in zip(self.shares, self.totals, strict=True)
        )
        difference = partial(Difference, serving=serving, candidate=candidate, margin=margin)
        if candidate is None:
            return difference(at_worst=None, finding="undecided")
        harm = self.sign * (candidate - (serving or 0))
        # Any of the measures may show a gain or a loss, so those share the risk of a false one.
        strict = ALPHA / len(MEASURES)
        at_worst, surely = np.quantile(self._draw(self.cells, 1), [1 - ALPHA, 1 - strict]).tolist()
        finding: Finding = "undecided"
        more_needed = None
        if at_worst <= margin:
            finding = "better" if surely < 0 else "no_worse"
        elif harm < margin:
            growth = self._find_growth(margin)
            more_needed = math.ceil((growth - 1) * reviewed) if growth else None
        elif np.quantile(self._draw(self.cells, -1), strict) > 0:
            finding = "worse"
        return difference(at_worst=at_worst, finding=finding, more_needed=more_needed)

    def _share(self, cases: Table) -> Table:
        """Each bundle's; 0 where it has no case to count."""
        hits, among = (np.tensordot(cases, mask, 2) for mask in (self.hits, self.among))
        shares: Table = hits / np.maximum(among, 1e-300)
        return shares

    def _draw(self, cells: _Cells, against: int) -> Table:
        """The candidate's harm in points, with every doubt against it (1) or for it (-1)."""
        random = np.random.default_rng(0)

        def resample(counts: Table) -> Table:
            return random.standard_gamma(counts, (DRAWS, *counts.shape))

        pull = against * self.pull
        # The made-up case may be of any kind, even of a cell in which no case has fallen yet.
        made_up = random.standard_exponential((DRAWS, 1))
        labels = resample(cells.typical + np.eye(len(LABELS))[pull.argmax(axis=1)])
        labels *= cells.unread_weight * resample(cells.unread) / labels.sum(axis=2, keepdims=True)
        cases = resample(cells.read)
        cases += labels  # In place, since a server has little memory to spare.
        hits, among = (np.tensordot(cases, mask, 2) for mask in (self.hits, self.among))
        hits[:, [int(against * self.sign > 0)]] += made_up
        shares = hits / (among + made_up)
        harms: Table = 100 * self.sign * (shares[:, 1] - shares[:, 0])
        return harms

    def _find_growth(self, margin: float) -> float | None:
        """By how much these cases must multiply, to within a few per cent."""

        def passes(factor: float) -> bool:
            return bool(np.quantile(self._draw(self.cells.grow(factor), 1), 1 - ALPHA) <= margin)

        low, high = 1.0, float(MAX_GROWTH)
        if not passes(high):
            return None
        while high > 1.03 * low:
            middle = math.sqrt(low * high)
            low, high = (low, middle) if passes(middle) else (middle, high)
        return high
