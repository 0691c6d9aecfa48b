"""A linear head on a frozen encoder's features, and centroid referral on them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from cxr_triage.evaluation.fitting.density import core_median, fit_density_filter
from cxr_triage.evaluation.metrics import REFERRAL_PERCENTS, referral_order
from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.density import DensityFilter

PENALTIES = (1000, 300, 100, 30)
SCORES = {
    "published": "Centroid margin in the features, as published",
    "centroids": "Centroid margin in the head's space",
    "softmax": "Softmax response",
}
Features = NDArray[np.float32]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Probe:
    # A row for each class.
    weights: Features
    biases: Features
    centroids: Features
    published: DensityFilter

    def project(self, features: Features) -> Features:
        """Most of the features' variance is anatomy and framing; the head keeps what is class."""
        return np.asarray(features @ self.weights.T + self.biases)

    def score(self, features: Features) -> tuple[Indices, dict[str, Features]]:
        """Each picture's leaning, and each of `SCORES`, by which the lowest are referred."""
        points = self.project(features)
        leaning = points.argmax(axis=1)
        own = np.arange(len(CLASSES)) == leaning[:, None]
        distances = np.linalg.norm(points[:, None] - self.centroids, axis=2)
        nearest = np.sort(self.published.distances(features), axis=1)
        return leaning, {
            "published": nearest[:, 1] - nearest[:, 0],
            # Less than zero where another class's centroid is nearer than the leaning's.
            "centroids": np.where(own, np.inf, distances).min(axis=1) - distances[own],
            "softmax": -np.exp(points - points[own][:, None]).sum(axis=1),
        }

    def measure_errors(self, features: Features, classes: Indices) -> dict[str, list[float]]:
        """For each score, the share wrong among those kept at each of `REFERRAL_PERCENTS`."""
        leaning, scores = self.score(features)
        ordered = {name: (leaning != classes)[referral_order(s)] for name, s in scores.items()}
        return {
            name: [float(wrong[len(wrong) * rate // 100 :].mean()) for rate in REFERRAL_PERCENTS]
            for name, wrong in ordered.items()
        }


def fit_probe(
    features: Features, classes: Indices, splits: NDArray[np.str_], seed: int = 0
) -> Probe:
    """Fitted on `train`, with the penalty that does best on `val`."""
    train, val = splits == "train", splits == "val"
    mean, scale = features[train].mean(axis=0), features[train].std(axis=0) + np.float32(1e-3)
    standard = (features - mean) / scale
    heads = (
        LogisticRegression(alpha=penalty, max_iter=500).fit(standard[train], classes[train])
        for penalty in PENALTIES
    )
    head = min(heads, key=lambda each: log_loss(classes[val], each.predict_proba(standard[val])))
    points, rng = head.decision_function(standard[train]), np.random.default_rng(seed)
    members = (points[classes[train] == index] for index in range(len(CLASSES)))
    weights = (head.coef_ / scale).astype(np.float32)
    return Probe(
        weights=weights,
        biases=(head.intercept_ - weights @ mean).astype(np.float32),
        centroids=np.array([core_median(rng.permutation(each)) for each in members], np.float32),
        published=fit_density_filter(features[train], classes[train], masks=False, seed=seed),
    )
