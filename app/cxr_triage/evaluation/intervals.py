"""Shares and their 95% intervals, from resampling whole patients."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import beta

RESAMPLES = 1000
_TAIL = 0.025
_BATCH_CELLS = 2**20

Flags = NDArray[np.bool_]
# How often each radiograph (column) is drawn in each resample (row).
Weights = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Share:
    """`count` of `total`. The other fields are None when there was nothing to count."""

    count: int
    total: int
    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure that is no plain share, such as an area under a curve."""

    value: float
    low: float
    high: float


def resample_patients(patients: ArrayLike) -> Iterator[Weights]:
    """The bootstrap's weights, in batches of bounded size; the same on every run."""
    names, owner = np.unique(patients, return_inverse=True)
    random = np.random.default_rng(0)
    batch = max(1, _BATCH_CELLS // len(owner))
    for done in range(0, RESAMPLES, batch):
        draws = random.integers(len(names), size=(min(batch, RESAMPLES - done), len(names)))
        counts = np.stack([np.bincount(draw, minlength=len(names)) for draw in draws])
        yield counts[:, owner].astype(np.float64)


def estimate(statistic: Callable[[Weights], NDArray[np.float64]], patients: ArrayLike) -> Estimate:
    """`statistic` gives a figure for each resample, or NaN for one that lacks the cases."""
    with np.errstate(invalid="ignore"):
        resampled = np.concatenate([statistic(weights) for weights in resample_patients(patients)])
    (value,) = statistic(np.ones((1, np.size(patients))))
    return Estimate(float(value), *_percentile_interval(resampled))


def measure_shares(
    questions: Mapping[str, tuple[Flags, Flags]],
    patients: ArrayLike,
    keep: Callable[[Weights], Weights] = lambda weights: weights,
) -> dict[str, Share]:
    """For each (hit, among): the share of hits. `keep` refers some cases of each resample."""
    patients = np.asarray(patients)
    if not len(patients):
        return dict.fromkeys(questions, Share(0, 0))
    hits = np.stack([hit & among for hit, among in questions.values()], axis=1).astype(np.float64)
    bases = np.stack([among for _, among in questions.values()], axis=1).astype(np.float64)
    with np.errstate(invalid="ignore"):
        resampled = np.concatenate(
            [(kept @ hits) / (kept @ bases) for kept in map(keep, resample_patients(patients))]
        )

    (kept,) = keep(np.ones((1, len(patients))))
    shares = dict.fromkeys(questions, Share(0, 0))
    for i, name in enumerate(questions):
        if total := round(kept @ bases[:, i]):
            count = round(kept @ hits[:, i])
            counted = len(np.unique(patients[kept * bases[:, i] > 0]))
            interval = _share_interval(count, total, counted, resampled[:, i])
            shares[name] = Share(count, total, count / total, *interval)
    return shares


def _share_interval(
    count: int, total: int, patients: int, resampled: NDArray[np.float64]
) -> tuple[float, float]:
    """Clopper and Pearson's, for as many independent cases as would vary as the resamples do.

    This is Korn and Graubard's (1998) way. The resamples' own percentiles are too narrow for
    the rare errors that matter here: they would put 1 of 600 lower than 0 of 600.
    """
    share, variance = count / total, float(np.nanvar(resampled))
    varies = 0 < count < total and variance > 1e-12
    cases = min(total, share * (1 - share) / variance) if varies else patients
    hits, misses = share * cases, (1 - share) * cases
    low = beta.ppf(_TAIL, hits, misses + 1) if hits else 0
    high = beta.ppf(1 - _TAIL, hits + 1, misses) if misses else 1
    return float(low), float(high)


def _percentile_interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.nanquantile(resampled, [_TAIL, 1 - _TAIL])
    return float(low), float(high)
