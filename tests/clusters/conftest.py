import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cxr_triage.accounts.principal import Principal, Role
from cxr_triage.cases.intake import Origin
from cxr_triage.cases.schemas import NewReview
from cxr_triage.clusters.grouping import Grouper
from cxr_triage.imaging import read_radiograph
from cxr_triage.review import listing
from tests.doubles import NOT_A_CHEST, assessment
from tests.radiographs import dicom_bytes
from tests.review.conftest import Reader

# Two looks in each of two classes: what the model leans to, and what readers say.
LOOKS = {
    "clear": ("normal", "normal"),
    "scarred": ("normal", "other"),
    "patchy": ("pneumonia", "pneumonia"),
    "hazy": ("pneumonia", "covid19"),
}
WIDTH = 48
EACH = 11


class SeeingTriage:
    """Sees in each picture the features that a test has given it."""

    def __init__(self):
        self.bundle = SimpleNamespace(id="first", calibration=SimpleNamespace(distance_deciles=()))
        self.pictures = {}
        self.runs = 0

    def assess(self, radiograph):
        self.runs += 1
        leaning, features = self.pictures[radiograph.pixels.tobytes()]
        forward = SimpleNamespace(evidence=SimpleNamespace(features=features[None]))
        answer = assessment(leaning, *([] if leaning else [NOT_A_CHEST]), model_id=self.bundle.id)
        return replace(answer, forward=leaning and forward)


class Ward:
    def __init__(self, record, triage, monkeypatch):
        self.record, self.triage, self.monkeypatch = record, triage, monkeypatch
        self.numbers = itertools.count()
        self.chance = np.random.default_rng(0)
        self.pixels, self.features, self.looks = {}, {}, {}

    def add(self, look="patchy", verdict=None, *, like=None, copy=None, drawn=False, **tags):
        """`like` a case, it is nearer to that than any other is. A `copy` has that one's pixels."""
        number = next(self.numbers)
        pixels = self.pixels.get(copy, self.chance.integers(0, 256, (16, 16), np.uint8))
        centre = self.features.get(like or copy, 1 + 4 * np.eye(WIDTH)[list(LOOKS).index(look)])
        features = centre + self.chance.normal(0, 0.001 if like or copy else 0.05, WIDTH)
        leaning = tags.pop("leaning", LOOKS[look][0])
        data = dicom_bytes(pixels, **{"PatientID": f"PID-{number}", "PatientName": "", **tags})
        picture = read_radiograph(data).pixels.tobytes()
        self.triage.pictures.setdefault(picture, (leaning, features.astype(np.float32)))
        self.monkeypatch.setattr(listing._chance, "random", lambda: -1.0 if drawn else 1.0)
        case_id = self.record.intake.submit(data, Origin("cstore", "PACS")).case.id
        self.pixels[case_id], self.features[case_id], self.looks[case_id] = pixels, features, look
        if verdict:
            self.review(case_id, verdict)
        return case_id

    def review(self, case_id, label, reader=1, **more):
        reviewer = Principal("key", reader, "reader", Role.RADIOLOGIST)
        with self.record.database.writing() as session:
            new = NewReview(label=label, **more)
            return self.record.reviews.add(session, case_id, new, reviewer).id

    def group(self, **options):
        record, triage = self.record, self.triage
        grouper = Grouper(record.database, record.images, triage, triage.bundle.id, "test")
        return grouper.run(per_class=2, **options)


@pytest.fixture
def triage():
    return SeeingTriage()


@pytest.fixture
def empty_ward(record, triage, monkeypatch):
    return Ward(record, triage, monkeypatch)


@pytest.fixture
def ward(empty_ward):
    """Reviewed cases of each look, already grouped."""
    for look, (_, verdict) in LOOKS.items():
        for _ in range(EACH):
            empty_ward.add(look, verdict)
    empty_ward.report = empty_ward.group()
    return empty_ward


@pytest.fixture
def ada(app):
    return Reader(app, "Ada Test")
