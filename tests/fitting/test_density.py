import numpy as np
import pytest

from cxr_triage.evaluation.fitting.density import fit_chest_distribution, fit_density_filter


@pytest.fixture
def clusters():
    """Three classes over 100 features, of which the first is dead and the last ten are noise."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(3), 200)
    features = (np.arange(100) % 3 == labels[:, None]) + rng.random((600, 100)) * 0.3
    features[:, 0], features[:, 90:] = 0, rng.random((600, 10))
    return features.astype(np.float32), labels


def test_the_masks_drop_dead_and_uninformative_features(clusters):
    density = fit_density_filter(*clusters)
    assert not density.variance_mask[0]
    assert not density.chi_square_mask[90:].any()
    assert density.chi_square_mask.sum() >= 75


@pytest.mark.parametrize("dropout_rounds", [0, 5])
def test_wrong_labels_barely_move_a_centroid(clusters, dropout_rounds):
    features, labels = clusters
    noisy = np.where(np.arange(600) % 10 < 3, (labels + 1) % 3, labels)
    clean, moved = (
        fit_density_filter(features, given, masks=False, dropout_rounds=dropout_rounds)
        for given in (labels, noisy)
    )
    assert np.linalg.norm(clean.centroids - moved.centroids, axis=1).max() < 0.05
    assert (moved.distances(features).argmin(axis=1) == labels).all()


def test_one_outlier_does_not_set_the_radius(clusters):
    features, labels = clusters
    labels[0] = 1
    assert fit_density_filter(features, labels).radii.max() < 0.5


def test_foreign_pictures_lie_beyond_every_chest(clusters):
    features, _ = clusters
    chests = fit_chest_distribution(features[:200])
    assert chests.mahalanobis(features[200:]).min() > chests.mahalanobis(features[:200]).max()
