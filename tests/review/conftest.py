import itertools

import pytest
from fastapi.testclient import TestClient

from cxr_triage.cases.intake import Origin
from cxr_triage.review import listing
from tests.browser import session_headers
from tests.doubles import NARROW_MARGIN, assessment
from tests.radiographs import chest, dicom_bytes


@pytest.fixture
def add_case(record, triage, monkeypatch):
    """Stores a referred case and gives its id. `predict` and `drawn` store the other kinds."""
    seeds = itertools.count()

    def add(leaning="normal", *, predict=False, drawn=False, pixels=None, origin=None, **tags):
        seed = next(seeds)
        reasons = () if predict or drawn else (tags.pop("reason", NARROW_MARGIN),)
        triage.answer = assessment(leaning, *reasons)
        monkeypatch.setattr(listing._chance, "random", lambda: -1.0 if drawn else 1.0)
        pixels = chest(seed, 64, 64) if pixels is None else pixels
        data = dicom_bytes(pixels, **{"PatientID": f"PID-{seed}", **tags})
        return record.intake.submit(data, origin or Origin("cstore", "PACS")).case.id

    return add


class Reader:
    """Makes the requests that a signed-in reader's pages make."""

    def __init__(self, app, name):
        self.http = TestClient(app, headers=session_headers(app, "radiologist", name))

    def post(self, path, status=200, **body):
        response = self.http.post(f"/reading/{path}", json=body)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    def rows(self, **search):
        return self.post("search", **search)["rows"]

    def ids(self, **search):
        return [row["id"] for row in self.rows(**search)]

    def open(self, case_id, **options):
        return self.post(f"cases/{case_id}/open", **options)

    def decide(self, case_id, label="normal", *, revision=0, status=200, **review):
        review["label"] = label
        return self.post(f"cases/{case_id}/verdict", status, review=review, revision=revision)

    def go_blind(self, on=True):
        self.post("blind-mode", 204, on=on)


@pytest.fixture
def ada(app):
    return Reader(app, "Ada Test")


@pytest.fixture
def ben(app):
    return Reader(app, "Ben Test")
