"""Fit the Platt scaling that turns logits and distances into calibrated chances."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from cxr_triage.evaluation.fitting.labelled import Labelled
from cxr_triage.triage.density import DensityFilter
from cxr_triage.triage.network import ABNORMAL, COVID19, OPACITY
from cxr_triage.triage.scores import Logistic, Scaling, score_evidence

_UNCHANGED = Logistic(weights=(1,), bias=0)
UNSCALED = Scaling(
    abnormal=_UNCHANGED,
    opacity=_UNCHANGED,
    covid19=_UNCHANGED,
    confidence=Logistic(weights=(1, 0), bias=0),
)


def fit_scaling(chests: Labelled, density: DensityFilter, start: Scaling = UNSCALED) -> Scaling:
    labels, logits = chests.labels, chests.evidence.stage_logits
    abnormal = labels != "normal"
    diseased = abnormal & (labels != "other")
    covid19 = labels == "covid19"
    stages = Scaling(
        abnormal=_fit_logistic(logits[:, [ABNORMAL]], abnormal, start.abnormal),
        opacity=_fit_logistic(logits[abnormal][:, [OPACITY]], diseased[abnormal], start.opacity),
        covid19=_fit_logistic(logits[diseased][:, [COVID19]], covid19[diseased], start.covid19),
        confidence=start.confidence,
    )
    scores = score_evidence(chests.evidence, density, stages)
    in_classes = chests.class_indices >= 0
    right = scores.leaning == chests.class_indices
    confidence = _fit_logistic(
        scores.confidence_inputs[in_classes], right[in_classes], start.confidence
    )
    return stages.model_copy(update={"confidence": confidence})


def _fit_logistic(
    inputs: NDArray[np.floating], outcomes: NDArray[np.bool_], start: Logistic
) -> Logistic:
    """Maximum likelihood, held near `start` when cases are few.

    No weight may be negative, or stronger evidence could mean a lower chance.
    """
    if outcomes.all() or not outcomes.any():
        return start
    prior = np.array([*start.weights, start.bias])
    signs = np.where(outcomes, 1.0, -1.0)

    def loss(values: NDArray[np.float64]) -> float:
        misfit = np.logaddexp(0, -signs * (inputs @ values[:-1] + values[-1])).sum()
        return float(misfit + 0.5 * np.square(values - prior).sum())

    bounds = [(0.01, None)] + [(0, None)] * (len(start.weights) - 1) + [(None, None)]
    *weights, bias = minimize(loss, prior, bounds=bounds).x
    return Logistic(weights=tuple(weights), bias=bias)
