"""SelectiveNet's selection head (Geifman and El-Yaniv 2019), on frozen features."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from cxr_triage.triage.scores import sigmoid

TARGET_COVERAGE = 0.8
_COVERAGE_PENALTY = 32
_HIDDEN_UNITS = 32
_WEIGHT_DECAY = 1e-3
_ITERATIONS = 100

Array = NDArray[np.float64]


def fit_selection_head(
    features: NDArray[np.float32], losses: Array
) -> Callable[[NDArray[np.float32]], Array]:
    """Learn whom to keep, given the classifier's loss on each row. A higher score is surer.

    The paper's auxiliary head is left out, since it acts only on the shared features.
    """
    mean = features.mean(axis=0)
    scale = max(float(features.std(axis=0).mean()), 1e-6) * np.sqrt(features.shape[1])

    def standardise(rows: NDArray[np.float32]) -> Array:
        return np.column_stack([(rows - mean) / scale, np.ones(len(rows))])

    inputs = standardise(features)
    start = np.random.default_rng(0).normal(0, 0.1, (inputs.shape[1] + 1) * _HIDDEN_UNITS + 1)
    fitted = minimize(
        selective_loss,
        start,
        args=(inputs, losses),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _ITERATIONS},
    ).x
    return lambda rows: _forward(fitted, standardise(rows))[1]


def selective_loss(parameters: Array, inputs: Array, losses: Array) -> tuple[float, Array]:
    """The mean loss of the kept rows, plus a penalty for keeping too few; and its gradient."""
    hidden, logits = _forward(parameters, inputs)
    kept = sigmoid(logits)
    mass = kept.sum() + 1e-9
    risk = kept @ losses / mass
    shortfall = max(0, TARGET_COVERAGE - kept.mean())
    value = risk + _COVERAGE_PENALTY * shortfall**2 + _WEIGHT_DECAY / 2 * parameters @ parameters

    by_kept = (losses - risk) / mass - 2 * _COVERAGE_PENALTY * shortfall / len(kept)
    by_logit = by_kept * kept * (1 - kept)
    by_hidden = np.outer(by_logit, _unpack(parameters)[1]) * (hidden > 0)
    gradient = np.r_[(inputs.T @ by_hidden).ravel(), hidden.T @ by_logit, by_logit.sum()]
    return float(value), gradient + _WEIGHT_DECAY * parameters


def _unpack(parameters: Array) -> tuple[Array, Array, float]:
    first, second = parameters[: -_HIDDEN_UNITS - 1], parameters[-_HIDDEN_UNITS - 1 : -1]
    return first.reshape(-1, _HIDDEN_UNITS), second, parameters[-1]


def _forward(parameters: Array, inputs: Array) -> tuple[Array, Array]:
    first, second, bias = _unpack(parameters)
    hidden = np.maximum(inputs @ first, 0)
    return hidden, hidden @ second + bias
