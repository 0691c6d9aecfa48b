"""Fit the density-based filter (Sarker 2021, chapters 4 and 5) and the chest distribution."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import DBSCAN
from sklearn.covariance import ShrunkCovariance
from sklearn.feature_selection import chi2
from sklearn.neighbors import NearestNeighbors

from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.density import ChestDistribution, DensityFilter, l2_normalise

VARIANCE_QUANTILES = (0.02, 0.98)
CHI_SQUARE_SHARE = 0.8
# The dissertation takes the farthest sample, which follows a single wrong label.
RADIUS_QUANTILE = 0.99
DROPOUT_RATE = 0.2
# DBSCAN's time and memory grow with the square of its input.
_MAX_CLUSTERED = 2000


def fit_density_filter(
    features: NDArray[np.float32],
    class_indices: NDArray[np.intp],
    *,
    masks: bool = True,
    dropout_rounds: int = 0,
    seed: int = 0,
) -> DensityFilter:
    """Every class must be present."""
    variance_mask = chi_square_mask = np.ones(features.shape[1], bool)
    if masks:
        variances = features.var(axis=0)
        low, high = np.quantile(variances, VARIANCE_QUANTILES)
        variance_mask = (low <= variances) & (variances <= high)
        relevance = np.nan_to_num(chi2(features, class_indices)[0]) * variance_mask
        chi_square_mask = relevance >= np.quantile(relevance, 1 - CHI_SQUARE_SHARE)
    unplaced = DensityFilter(
        variance_mask,
        chi_square_mask,
        centroids=np.zeros((len(CLASSES), (variance_mask & chi_square_mask).sum()), np.float32),
        radii=np.zeros(len(CLASSES), np.float32),
    )
    return move_centroids(unplaced, features, class_indices, dropout_rounds, seed)


def move_centroids(
    density: DensityFilter,
    features: NDArray[np.float32],
    class_indices: NDArray[np.intp],
    dropout_rounds: int = 0,
    seed: int = 0,
) -> DensityFilter:
    """Fit the centroid and radius of each class that is present, under the same masks."""
    rng = np.random.default_rng(seed)
    masked = features[:, density.variance_mask & density.chi_square_mask]
    centroids, radii = density.centroids.copy(), density.radii.copy()
    for index in np.unique(class_indices):
        members = masked[class_indices == index]
        sample = rng.permutation(members)[:_MAX_CLUSTERED]
        views = [sample * (rng.random(sample.shape) > DROPOUT_RATE) for _ in range(dropout_rounds)]
        cores = [core_median(l2_normalise(view)) for view in views or [sample]]
        centroids[index] = np.median(cores, axis=0)
        reach = np.linalg.norm(l2_normalise(members) - centroids[index], axis=1)
        radii[index] = np.quantile(reach, RADIUS_QUANTILE)
    return replace(density, centroids=centroids, radii=radii)


def core_median(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """The median of DBSCAN's largest cluster.

    A core point has a twentieth of the class within `eps`, which is set so that about two
    thirds of the class are core points. `points` are in random order, and only the first count.
    """
    points = points[:_MAX_CLUSTERED]
    min_points = min(len(points), max(3, len(points) // 20))
    neighbours, _ = NearestNeighbors(n_neighbors=min_points).fit(points).kneighbors(points)
    eps = float(np.quantile(neighbours[:, -1], 2 / 3)) + 1e-4
    clusters = DBSCAN(eps=eps, min_samples=min_points).fit_predict(points)
    core = points[clusters == np.bincount(clusters[clusters >= 0]).argmax()]
    return np.asarray(np.median(core, axis=0))


def fit_chest_distribution(picture_features: NDArray[np.float32]) -> ChestDistribution:
    gaussian = ShrunkCovariance(shrinkage=0.1).fit(l2_normalise(picture_features).astype(float))
    whitening = np.linalg.cholesky(gaussian.precision_)
    return ChestDistribution(gaussian.location_.astype(np.float32), whitening.astype(np.float32))
