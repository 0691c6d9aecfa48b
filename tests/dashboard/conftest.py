import pytest

from tests.dashboard.support import CalibratedTriage, Hospital


@pytest.fixture
def settings(settings):
    """`Hospital` rigs each draw, which needs a share between 0 and 1."""
    return settings.model_copy(update={"blind_share": 0.5})


@pytest.fixture
def triage():
    return CalibratedTriage()


@pytest.fixture
def hospital(record, anonymous, monkeypatch):
    """`anonymous` starts the service."""
    return Hospital(record, monkeypatch)
