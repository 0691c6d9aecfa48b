import pytest

from cxr_triage.learning.tuning import tuner
from cxr_triage.learning.tuning.head import read_patches
from cxr_triage.triage import load_bundle
from cxr_triage.triage.bundle import MEMORY, NETWORK, WEIGHTS, save_bundle
from cxr_triage.triage.preprocessing import frame_picture
from tests.radiographs import chest


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(tuner, "LEAST_STEPS", 30)


@pytest.fixture(scope="package")
def parent(tmp_path_factory):
    """The shipped one, but it admits drawn chests, predicts readily and withholds pneumonia."""
    shipped = load_bundle()
    old = shipped.calibration.thresholds
    thresholds = old.model_copy(
        update={
            "frontal_chest_log_odds": -1e3,
            "chest_distance": 1e6,
            "confidence": {"normal": 0.7, "pneumonia": 1.0, "covid19": 0.7},
            "margin": 0.0,
        }
    )
    return save_bundle(
        tmp_path_factory.mktemp("parent"),
        provenance=shipped.provenance,
        network=shipped.read(NETWORK),
        weights=shipped.read(WEIGHTS),
        stage_weights=shipped.stage_weights,
        density=shipped.density,
        chests=shipped.chests,
        calibration=shipped.calibration.model_copy(update={"thresholds": thresholds}),
        seen=shipped.seen,
        memory=shipped.read(MEMORY),
    )


@pytest.fixture(scope="package")
def opened(parent):
    return tuner.Tuner(parent)


@pytest.fixture(scope="package")
def drawn():
    return [frame_picture(chest(seed, 224, 224)).pixels for seed in range(24)]


@pytest.fixture(scope="package")
def patches(opened, drawn):
    return read_patches(opened.network, drawn)
