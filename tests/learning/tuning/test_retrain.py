from collections import Counter
from types import SimpleNamespace

import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cli import build_cli
from cxr_triage.learning.tuning import retrain, safety
from cxr_triage.lifecycle.roles import read_state
from cxr_triage.lifecycle.rule import MEASURES
from cxr_triage.lifecycle.shelf import list_stored
from cxr_triage.triage import Triage, load_bundle
from cxr_triage.triage.bundle import MEMORY
from cxr_triage.triage.preprocessing import frame_picture
from tests.radiographs import chest, png_bytes

pytestmark = pytest.mark.usefixtures("store")
PATIENTS = 25


@pytest.fixture
def triage(parent):
    return Triage(parent)


@pytest.fixture
def store(settings, parent, monkeypatch):
    monkeypatch.setenv("CXR_TRIAGE_DATA_DIR", str(settings.data_dir))
    monkeypatch.setenv("CXR_TRIAGE_BUNDLE", str(parent.folder))


@pytest.fixture
def pictures(client, triage):
    """Drawn chests, whose reader never agrees with the model."""
    pictures = [chest(seed, 224, 224) for seed in range(PATIENTS)]
    cases = [client.post("/api/v1/cases", content=png_bytes(p)).json() for p in pictures]
    [(usual, _)] = Counter(case["leaning"] for case in cases).most_common(1)
    verdict = {"label": "normal" if usual == "covid19" else "covid19"}
    for case in cases:
        client.post(f"/api/v1/cases/{case['id']}/reviews", json=verdict).raise_for_status()
    return pictures


def run(*arguments):
    return CliRunner().invoke(build_cli(["retrain"]), ["retrain", *map(str, arguments)])


def test_verdicts_become_a_proven_candidate(pictures, parent, record, tmp_path, monkeypatch):
    for measure in MEASURES:
        monkeypatch.setenv(f"CXR_TRIAGE_MARGIN_{measure.upper()}", "99.9")
    monkeypatch.setattr(safety, "FEWEST_RIVALS", 0)
    # Verdicts that always contradict the model cannot be learnt without forgetting.
    monkeypatch.setattr(retrain, "MOST_FORGOTTEN", 100)

    result = run("--out", tmp_path / "new")

    assert result.exit_code == 0, result.output
    bundle, state = load_bundle(tmp_path / "new"), read_state(record.database)
    assert (state.serving_id, state.candidate_id) == (parent.id, bundle.id)
    assert "better in accuracy" in result.output
    assert "Still never predicted: pneumonia" in result.output
    assert "Of the site's 15 chests, it would predict" in result.output
    assert bundle.read(MEMORY) == parent.read(MEMORY)
    assert [bundle.has_seen(frame_picture(p).pixels) for p in pictures] == [True] * 15 + [
        False
    ] * 10
    with record.database.reading() as session:
        assert (
            len(session.scalars(select(AuditEvent).filter_by(action="case.trained_on")).all()) == 15
        )


def test_too_little_proof_changes_nothing_and_says_so(pictures, parent, record):
    result = run()

    assert result.exception.code == "no_better_model"
    assert "Too few cases to tell" in result.output
    state = read_state(record.database)
    assert (state.serving_id, state.candidate_id) == (parent.id, None)
    with record.database.reading() as session:
        [new] = {stored.id for stored in list_stored(session)} - {parent.id}
    assert f"models add {new}" in result.exception.message


def test_a_head_that_forgets_is_never_written(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(retrain, "MOST_FORGOTTEN", -100)
    assert "remembers" in run("--out", tmp_path / "new").exception.message
    assert not (tmp_path / "new").exists()


def test_a_store_without_verdicts_is_told_what_it_needs(record):
    assert run().exception.code == "too_few_cases"


def test_the_latest_patients_of_each_verdict_are_held_back():
    verdicts = [(f"n{i}", "normal") for i in range(6)] + [(f"c{i}", "covid19") for i in range(4)]
    cases = [SimpleNamespace(patient=p, label=label) for p, label in [*verdicts, ("n0", "covid19")]]
    assert retrain.hold_back(cases) == {"n4", "n5", "c2", "c3"}
