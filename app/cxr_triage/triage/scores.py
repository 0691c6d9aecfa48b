"""From the network's evidence to a leaning, its margin and its calibrated confidence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat

from cxr_triage.triage.density import DensityFilter
from cxr_triage.triage.network import ABNORMAL, COVID19, OPACITY, Evidence


def sigmoid(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


class Logistic(BaseModel, frozen=True):
    weights: tuple[FiniteFloat, ...]
    bias: FiniteFloat

    def __call__(self, inputs: NDArray[np.floating]) -> NDArray[np.float64]:
        return sigmoid(inputs @ np.array(self.weights) + self.bias)


class Scaling(BaseModel, frozen=True):
    """Platt scaling of each stage's logit, and of the chance that a leaning is right."""

    abnormal: Logistic
    opacity: Logistic
    covid19: Logistic
    confidence: Logistic


@dataclass(frozen=True, slots=True)
class Scores:
    """One row a picture; classes are columns, or indices, in the order of `CLASSES`."""

    probabilities: NDArray[np.float64]
    # The chance that an abnormality is neither pneumonia nor COVID-19.
    other_abnormality: NDArray[np.float64]
    leaning: NDArray[np.intp]
    distances: NDArray[np.float32]
    # The gap between the two nearest centroids.
    margin: NDArray[np.float32]
    # What the confidence combines: the leaning's log odds, and how much nearer its centroid is
    # than any other (the margin, or less than zero when another is nearer).
    confidence_inputs: NDArray[np.float64]
    confidence: NDArray[np.float64]


def score_evidence(evidence: Evidence, density: DensityFilter, scaling: Scaling) -> Scores:
    logits = evidence.stage_logits
    abnormal = scaling.abnormal(logits[:, [ABNORMAL]])
    covid19 = scaling.covid19(logits[:, [COVID19]])
    probabilities = np.stack([1 - abnormal, abnormal * (1 - covid19), abnormal * covid19], axis=1)
    # Stage by stage: a doubt between the two diseases must not leave `normal` in the lead.
    leaning = np.where(abnormal < 0.5, 0, np.where(covid19 < 0.5, 1, 2))
    own = np.arange(probabilities.shape[1]) == leaning[:, None]

    distances = density.distances(evidence.features)
    nearest = np.sort(distances, axis=1)
    lead = np.where(own, np.inf, distances).min(axis=1) - distances[own]
    chance = probabilities[own].clip(1e-12, 1 - 1e-12)
    inputs = np.stack([np.log(chance / (1 - chance)), lead], axis=1)
    return Scores(
        probabilities=probabilities,
        other_abnormality=1 - scaling.opacity(logits[:, [OPACITY]]),
        leaning=leaning,
        distances=distances,
        margin=nearest[:, 1] - nearest[:, 0],
        confidence_inputs=inputs,
        confidence=scaling.confidence(inputs),
    )
