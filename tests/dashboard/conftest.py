import pytest

from tests.dashboard.support import CalibratedTriage, Hospital


@pytest.fixture
def triage():
    return CalibratedTriage()


@pytest.fixture
def hospital(record, anonymous, monkeypatch):
    """`anonymous` starts the service."""
    return Hospital(record, monkeypatch)
