"""The whole loop in small, with the real network: cases, verdicts, a better model, and back."""

from collections import Counter

import numpy as np
import pytest

from cxr_triage.lifecycle import jobs, serving
from cxr_triage.lifecycle.rule import MEASURES
from cxr_triage.settings import PREFIX
from tests.bundles import vary_bundle
from tests.radiographs import chest, dicom_bytes

pytest.importorskip("timm", reason="training tests need the `train` extra")

from cxr_triage.learning.tuning import safety, tuner

PATIENTS = 30


@pytest.fixture
def settings(settings, tmp_path, monkeypatch):
    """A few patients prove nothing at the default margins, and lift no threshold."""
    for measure in MEASURES:
        monkeypatch.setenv(f"{PREFIX}MARGIN_{measure.upper()}", "70")
    monkeypatch.setattr(safety, "FEWEST_RIVALS", 0)
    monkeypatch.setattr(tuner, "LEAST_STEPS", 40)
    monkeypatch.setattr(serving, "CHECK_SECONDS", 0)
    monkeypatch.setattr(jobs, "BUSY_SECONDS", 0)
    confidence = {"normal": 0.7, "pneumonia": 0.7, "covid19": 0.7}
    first = vary_bundle(tmp_path / "first", confidence=confidence, margin=0)
    return settings.model_copy(update={"bundle": first.folder})


@pytest.fixture
def triage():
    """No stand-in: the store's bundle serves."""


def draw_chest(patient):
    """Those of odd patients have a cloud in each lung."""
    y, x = np.ogrid[-1:1:224j, -1:1:224j]
    clouds = 90 * np.exp(-((abs(x) - 0.4) ** 2 + (y + 0.15) ** 2) / 0.04)
    pixels = (chest(patient, 224, 224) + patient % 2 * clouds).clip(0, 255).astype(np.uint8)
    return dicom_bytes(pixels, PatientID=f"P{patient}")


def test_verdicts_make_a_better_model_that_serves_until_it_is_rolled_back(client, record, command):
    def send(patient):
        return client.post("/api/v1/cases", content=draw_chest(patient)).raise_for_status().json()

    def show(case):
        parts = ("", "/overlay.png")
        return [client.get(f"/api/v1/cases/{case['id']}{part}").content for part in parts]

    cases = [send(patient) for patient in range(PATIENTS)]
    first_id = cases[0]["model"]["id"]
    # At this site the clouds mean the disease that the model sees less in them.
    leanings = Counter(case["leaning"] for case in cases[1::2])
    disease = min(("covid19", "pneumonia"), key=leanings.__getitem__)
    for patient, case in enumerate(cases):
        verdict = {"label": disease if patient % 2 else "normal"}
        client.post(f"/api/v1/cases/{case['id']}/reviews", json=verdict).raise_for_status()
    before = show(cases[1])

    assert "now runs in shadow" in command("retrain").stdout
    in_shadow = send(101)
    jobs.shadow.run(record)
    assert in_shadow["model"]["id"] == first_id
    assert "Of the latest 1 cases in shadow" in command("models", "list").stdout

    report = command("models", "compare").stdout
    assert "On 12 reviewed cases of 12 patients" in report
    assert "18 of patients that a bundle may have seen" in report
    assert "better in accuracy" in report

    command("models", "promote")
    clear, clouded = send(102), send(103)
    assert (clear["leaning"], clouded["leaning"]) == ("normal", disease)
    assert clouded["model"]["id"] != first_id
    assert show(cases[1]) == before
    promoted = show(clouded)

    command("models", "rollback")
    assert send(105)["model"]["id"] == first_id
    assert show(clouded) == promoted
