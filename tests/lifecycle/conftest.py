import pytest

from cxr_triage.lifecycle import jobs, serving
from cxr_triage.lifecycle.rule import MEASURES
from cxr_triage.settings import PREFIX
from cxr_triage.triage import Triage
from tests.bundles import vary_bundle
from tests.lifecycle.support import Ward, assess_by_script

# Wide enough for a dozen cases to settle.
MARGIN = 50


@pytest.fixture
def settings(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(serving, "CHECK_SECONDS", 0)
    monkeypatch.setattr(jobs, "BUSY_SECONDS", 0)
    margins = {f"margin_{name}": MARGIN for name in MEASURES}
    for name in margins:
        monkeypatch.setenv(f"{PREFIX}{name.upper()}", str(MARGIN))
    return settings.model_copy(update={"bundle": vary_bundle(tmp_path / "wary").folder, **margins})


@pytest.fixture
def triage():
    """No stand-in: the store's bundle serves."""


@pytest.fixture
def ward(client, monkeypatch):
    """Bundles answer as their folder's name says: see `assess_by_script`."""
    monkeypatch.setattr(Triage, "assess", assess_by_script)
    return Ward(client)
