import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from cxr_triage.cli import build_cli
from tests.doubles import ScriptedTriage
from tests.pacs.inbound.support import RELATED, STUDY, cases, ct_slice, film, full_disk, related


def fetch(client, **body):
    return client.post("/api/v1/fetches", json=body)


def problem(response):
    return response.status_code, response.json().get("code")


def test_it_needs_a_key_and_a_named_archive(anonymous, key_for):
    assert fetch(anonymous, accession_number="A").status_code == 401
    anonymous.headers.update(key_for("integration"))
    assert problem(fetch(anonymous, accession_number="A")) == (409, "no_archive")
    for body in ({}, {"accession_number": "ACC*"}, {"study_instance_uid": "../patients"}):
        assert problem(fetch(anonymous, **body)) == (422, "invalid_request")


class TestFromOrthanc:
    @pytest.fixture
    def peers(self, orthanc):
        for file in (film(0), film(1), ct_slice()):
            orthanc.upload(file)
        orthanc.upload(film(2, StudyInstanceUID="1.2.3", AccessionNumber="A&b #1/2"))
        return f'[[archives]]\nname = "main"\nurl = "{orthanc.dicomweb_url}/"'

    def test_by_accession_then_by_study(self, client):
        first = fetch(client, accession_number=" ACC-0001 ").json()["items"]
        again = fetch(client, study_instance_uid=STUDY, archive="main").json()["items"]
        assert sorted(item["outcome"] for item in first) == ["created", "created", "skipped"]
        assert sorted(item["outcome"] for item in again) == ["known", "known", "skipped"]
        assert [(case["door"], case["sender"]) for case in cases(client)] == [("fetch", "main")] * 2
        assert len(fetch(client, accession_number="A&b #1/2").json()["items"]) == 1

    def test_what_is_not_there(self, client):
        for body in (
            {"accession_number": "ACC-9"},
            {"study_instance_uid": "1.9"},
            {"study_instance_uid": STUDY, "patient_id": "PID-9"},
        ):
            assert problem(fetch(client, **body)) == (404, "study_not_found")
        assert problem(fetch(client, accession_number="A", archive="x")) == (422, "unknown_archive")

    def test_an_accession_that_two_patients_have(self, client, orthanc):
        orthanc.upload(film(3, StudyInstanceUID="1.2.4", PatientID="PID-0002"))
        assert problem(fetch(client, accession_number="ACC-0001")) == (409, "ambiguous_study")
        [item] = fetch(client, accession_number="ACC-0001", patient_id="PID-0002").json()["items"]
        assert item["case"]["header"]["patient_id"] == "PID-0002"

    def test_our_own_outage_is_not_blamed_on_the_archive(self, client, record, monkeypatch):
        monkeypatch.setattr(record.images, "put", full_disk)
        assert problem(fetch(client, study_instance_uid=STUDY)) == (503, "image_store_unavailable")

    def test_the_command(self, client, settings, orthanc, monkeypatch):
        monkeypatch.setattr("cxr_triage.settings.load_settings", lambda: settings)
        monkeypatch.setattr("cxr_triage.service.ServedModel", lambda _: ScriptedTriage())
        monkeypatch.setattr("cxr_triage.logs.configure_logs", lambda _: None)
        monkeypatch.setattr("os.umask", lambda _: 0)

        def run(*arguments):
            return CliRunner().invoke(build_cli(["fetch"]), ["fetch", *arguments])

        table = run("--accession", "ACC-0001")
        assert table.exit_code == 0
        assert all(case["id"] in table.stdout for case in cases(client))
        assert len(cases(client)) == 2 and "1 skipped" in table.stdout
        orthanc.upload(film(5, PixelData=None))
        lines = run("--study", STUDY, "--json")
        assert (lines.exit_code, lines.stdout.count('"outcome":"failed"')) == (1, 1)
        assert run().exception.message == "Give --accession or --study."


class ScriptedArchive(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        status, content_type, body = self.server.answers.pop(0)
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)


def found(*studies):
    matches = [
        {"0020000D": {"Value": [study]}, "00080050": {"Value": [accession]}}
        for study, accession in studies
    ]
    return 200, "application/dicom+json", json.dumps(matches).encode()


class TestFromAnOddArchive:
    @pytest.fixture
    def archive(self):
        with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedArchive) as server:
            server.requests = []
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            yield server
            server.shutdown()

    @pytest.fixture
    def peers(self, archive):
        url = f"http://127.0.0.1:{archive.server_port}"
        return f'[[archives]]\nname = "odd"\nurl = "{url}"\ntoken = "abc"'

    def test_only_what_was_asked_for_is_taken_in(self, client, archive):
        archive.answers = [
            found((STUDY, "A"), ("1.2.3", "AB")),
            (406, "text/plain", b""),
            (200, RELATED, related(film(0), film(1, StudyInstanceUID="1.2.3"))),
        ]
        items = fetch(client, accession_number="A").json()["items"]
        assert [item["outcome"] for item in items] == ["created", "failed"]
        assert [each.headers["Authorization"] for each in archive.requests] == ["Bearer abc"] * 3

    def test_the_patients_id_stays_out_of_the_url(self, client, archive):
        archive.answers = [found((STUDY, "A"))]
        assert fetch(client, accession_number="A", patient_id="PID-9").status_code == 404
        assert [each.path for each in archive.requests] == ["/studies?00080050=A&limit=21"]

    def test_each_failure_is_named(self, client, archive):
        one = found((STUDY, "A"))
        for code, *archive.answers in (
            ("not_authorised", (401, "text/plain", b"")),
            ("wrong_url", (302, "text/plain", b"")),
            ("wrong_url", one, (302, "text/plain", b"")),
            ("bad_answer", (200, "text/html", b"<p>Sign in")),
            ("bad_answer", found(("../x", "A"))),
            ("bad_answer", one, (200, "text/html", b"<p>Sign in")),
            ("bad_answer", one, (200, RELATED, related(film())[:-99])),
            ("incomplete_study", one, (206, RELATED, related(film()))),
        ):
            assert problem(fetch(client, accession_number="A")) == (502, code)
            assert archive.answers == []
