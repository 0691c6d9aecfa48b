"""A service with destinations, whose clock a test can move."""

from contextlib import closing
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from cxr_triage import database
from cxr_triage.accounts.keys import create_key
from cxr_triage.accounts.principal import Role
from cxr_triage.cases.intake import Origin
from cxr_triage.pacs.outbound import deliveries, planning, sending
from cxr_triage.pacs.outbound.tables import Outlet
from cxr_triage.service import create_app
from cxr_triage.work import run_worker
from tests.doubles import assessment
from tests.jobs import wait_for_jobs
from tests.pacs.orthanc import run_orthanc
from tests.pacs.outbound.receivers import make_certificate, run_http, run_mllp, write_peers
from tests.radiographs import chest, dicom_bytes

STUDY = "2.25.1001"


class Service:
    def __init__(self, app, triage):
        self.app, self.record, self.triage = app, app.state.record, triage
        self.client = TestClient(app, headers=self.sign_in("Reader One", Role.ADMIN))
        self.ahead = timedelta()
        self.images = 0

    def sign_in(self, name, role):
        with self.record.database.writing() as session:
            key = create_key(session, name, role, actor="test")
        return {"Authorization": f"Bearer {key}"}

    def receive(self, *judged, data=None, door="cstore", **tags):
        """A new image of one study, judged as `assessment(*judged)`. Gives its case's id."""
        self.images += 1
        self.triage.answer = assessment(*judged)
        self.original = data or dicom_bytes(
            chest(self.images, 160, 144), **{"StudyInstanceUID": STUDY, **tags}
        )
        return self.record.intake.submit(self.original, Origin(door, "PACS")).case.id

    def review(self, case_id, label, headers=None, **fields):
        path = f"/api/v1/cases/{case_id}/reviews"
        answer = self.client.post(path, json={"label": label, **fields}, headers=headers)
        return answer.raise_for_status().json()["id"]

    def send(self, **later):
        """Move the clock, and do in this thread what a worker would."""
        self.ahead += timedelta(**later)
        with self.record.database.reading() as session:
            outlets = session.scalars(select(Outlet.id)).all()
        for outlet in outlets:
            sending.deliver.run(self.record, outlet, 0)

    def work(self, **options):
        with run_worker(self.record):
            wait_for_jobs(self.record.database, **options)

    def deliveries(self, *fields, **query):
        """Oldest first; with fields, those alone."""
        answer = self.client.get("/api/v1/deliveries", params=query).raise_for_status()
        items = answer.json()["items"][::-1]
        return [tuple(item[field] for field in fields) for item in items] if fields else items

    def post(self, path):
        return self.client.post(f"/api/v1/{path}")


@pytest.fixture
def start(settings, triage, tmp_path, monkeypatch):
    """`start(destination, ...)` gives a `Service`. `before` opens the peers file."""
    started = []

    def start(*destinations, before="", **changes):
        peers_file = write_peers(tmp_path / "peers.toml", destinations, before)
        changes = {"peers_file": peers_file, "blind_share": 0, **changes}
        service = Service(create_app(settings.model_copy(update=changes), triage), triage)
        started.append(service)
        for module in (deliveries, planning, sending):
            monkeypatch.setattr(module, "now", lambda: database.now() + service.ahead)
        return service

    yield start
    for service in started:
        with closing(service.record):
            service.client.close()


@pytest.fixture
def web():
    with run_http() as peer:
        yield peer


@pytest.fixture
def ris():
    with run_mllp() as peer:
        yield peer


@pytest.fixture(scope="package")
def shared_archive():
    with run_orthanc() as orthanc:
        yield orthanc


@pytest.fixture
def archive(shared_archive):
    shared_archive.empty()
    return shared_archive


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return make_certificate(folder, "server"), make_certificate(folder, "client")
