"""A site whose cases arrive when a test says, through the real intake and reviews."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace

import numpy as np

from cxr_triage.accounts.principal import Principal, Role
from cxr_triage.cases.intake import Origin
from cxr_triage.cases.schemas import NewReview
from cxr_triage.cases.tables import Review
from cxr_triage.dashboard.figures import gather_figures
from cxr_triage.dashboard.periods import PeriodQuery
from cxr_triage.triage import CLASSES
from tests.doubles import ScriptedTriage, assessment
from tests.radiographs import dicom_bytes

DECILES = (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0)
NOW = datetime(2025, 3, 20, 12, tzinfo=UTC)
# A reporting system, which speaks for many readers and says which of them were blind.
READER = Principal("key", 1, "reporting", Role.RADIOLOGIST)


class CalibratedTriage(ScriptedTriage):
    bundle = SimpleNamespace(id="scripted", calibration=SimpleNamespace(distance_deciles=DECILES))


class Hospital:
    def __init__(self, record, monkeypatch):
        self.record = record
        self.time = NOW
        self.draws = False
        self._numbers = count()
        monkeypatch.setattr("cxr_triage.cases.intake.now", lambda: self.time)
        monkeypatch.setattr("cxr_triage.dashboard.figures.now", lambda: NOW)
        chance = SimpleNamespace(random=lambda: 0 if self.draws else 1)
        monkeypatch.setattr("cxr_triage.review.listing._chance", chance)
        monkeypatch.setattr(
            "cxr_triage.cases.reviews.Review", lambda **row: Review(created_at=self.time, **row)
        )

    def receive(
        self, leaning="normal", *reasons, at=NOW, drawn=False, distance=2.5, device="Room 1", **more
    ):
        self.time, self.draws = at, drawn
        answer = assessment(leaning, *reasons, model_id=more.get("model_id", "scripted"))
        distances = leaning and {name: distance + (name != leaning) for name in CLASSES}
        decision = replace(answer.decision, distances=distances)
        self.record.intake.triage.answer = replace(answer, decision=decision)
        pixels = np.random.default_rng(next(self._numbers)).integers(256, size=(8, 8), dtype="u1")
        data = dicom_bytes(
            pixels,
            PatientID="SYNTHETIC-7",
            Manufacturer=device,
            ManufacturerModelName=None,
            StationName=None,
        )
        return self.record.intake.submit(data, Origin(more.get("door", "cstore"), "PACS")).case

    def review(self, case, label, *, minutes=20, **options):
        self.time = case.received_at + timedelta(minutes=minutes)
        with self.record.database.writing() as session:
            new = NewReview(label=label, **options)
            return self.record.reviews.add(session, case.id, new, READER)

    def figures(self, **query):
        return gather_figures(self.record, PeriodQuery(**query))
