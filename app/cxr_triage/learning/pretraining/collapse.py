"""SimSiam's loss is least when every picture gets one answer, so the loss cannot show success."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from cxr_triage.errors import CxrTriageError

# A batch's projections are normalised, so their collapse shows as one direction, not one point.
# Not a share of the first count: a run that helps may still lose three quarters of them.
LEAST_DIRECTIONS = 1.5
# Of what the encoder had before it was trained.
LEAST_SPREAD_LEFT = 0.25


@dataclass(frozen=True)
class Variety:
    # Chen and He's measure: 1 for vectors scattered over the sphere, and 0 if all point one way.
    spread: float
    # The participation ratio: how many directions share the variance.
    directions: float


@torch.no_grad()
def measure_variety(vectors: Tensor) -> Variety:
    unit = functional.normalize(vectors, dim=1)
    centred = unit - unit.mean(dim=0)
    gram = centred @ centred.T
    variance, squares = float(gram.trace()), float(gram.square().sum())
    spread = math.sqrt(variance / len(unit))
    return Variety(spread, variance**2 / squares if spread > 1e-4 else 0)


def check_projections(projections: Tensor) -> None:
    """On each batch, so that a run that has failed ends at once."""
    if (directions := measure_variety(projections).directions) < LEAST_DIRECTIONS:
        raise _collapsed(f"a batch's projections lie along {directions:.1f} directions")


def check_features(before: Variety, after: Variety) -> None:
    for name, least in (
        ("spread", LEAST_SPREAD_LEFT * before.spread),
        ("directions", LEAST_DIRECTIONS),
    ):
        first, last = getattr(before, name), getattr(after, name)
        if not last > least:
            raise _collapsed(f"the features' {name} fell from {first:.2f} to {last:.2f}")


def _collapsed(sign: str) -> CxrTriageError:
    message = (
        f"SimSiam collapsed: {sign}. No encoder was written. Try again in a new folder, with more "
        "varied pictures, a larger --batch-size or fewer --steps."
    )
    return CxrTriageError("collapsed", message)
