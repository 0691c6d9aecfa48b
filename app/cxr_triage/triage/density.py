"""Distances from what the model was trained on: class centroids, and chests as a whole."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


def l2_normalise(features: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths: NDArray[np.float32] = np.linalg.norm(features, axis=-1, keepdims=True)
    return np.asarray(features / np.maximum(lengths, np.float32(1e-12)))


@dataclass(frozen=True, slots=True)
class DensityFilter:
    """Sarker's density-based filter: feature masks, then a centroid and a radius a class."""

    variance_mask: NDArray[np.bool_]
    chi_square_mask: NDArray[np.bool_]
    centroids: NDArray[np.float32]
    radii: NDArray[np.float32]

    def distances(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """Euclidean distance from each picture (row) to each class's centroid (column)."""
        points = l2_normalise(features[:, self.variance_mask & self.chi_square_mask])
        distances: NDArray[np.float32] = np.linalg.norm(points[:, None] - self.centroids, axis=-1)
        return distances


@dataclass(frozen=True, slots=True)
class ChestDistribution:
    """A Gaussian over the picture features of adult frontal chests."""

    mean: NDArray[np.float32]
    whitening: NDArray[np.float32]

    def mahalanobis(self, picture_features: NDArray[np.float32]) -> NDArray[np.float32]:
        whitened = (l2_normalise(picture_features) - self.mean) @ self.whitening
        return np.asarray(np.linalg.norm(whitened, axis=-1), np.float32)
