import socket
from contextlib import ExitStack
from io import BytesIO
from xml.etree import ElementTree

import httpx2
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from pydicom import Dataset, dcmread

from cxr_triage.pacs.inbound import instances, multipart
from cxr_triage.web.room import _Budget
from tests.pacs.inbound.support import (
    RELATED,
    STUDY,
    cases,
    ct_slice,
    film,
    full_disk,
    related,
    serve_http,
    skipped,
    stow,
)
from tests.radiographs import png_bytes
from tests.servers import wait_until


def uid_of(file):
    return dcmread(BytesIO(file)).SOPInstanceUID


def test_it_needs_a_key(anonymous):
    assert stow(anonymous, film()).status_code == 401
    assert stow(anonymous, film(), path=f"/dicomweb/studies/{STUDY}").status_code == 401


@pytest.mark.every_database
def test_a_study_is_stored_byte_for_byte_and_a_resend_adds_nothing(client):
    files = [film(0), ct_slice(), film(1), film(0)]
    for _ in range(2):
        response = stow(client, *files)
        assert response.status_code == 200
        assert response.headers["content-type"] == "application/dicom+json"
        stored = Dataset.from_json(response.json()).ReferencedSOPSequence
        assert [item.ReferencedSOPInstanceUID for item in stored] == list(map(uid_of, files))
    found = cases(client)
    assert [(case["door"], case["sender"]) for case in found] == [("stow", "admin")] * 2
    originals = {client.get(f"/api/v1/cases/{case['id']}/original").content for case in found}
    assert originals == {film(0), film(1)}


def test_each_failure_has_its_reason_and_fails_alone(client):
    elsewhere, cut, bare = (
        film(1, StudyInstanceUID="1.2.3"),
        film(2)[:-999],
        film(3, PixelData=None),
    )
    unknown_syntax = film(4).replace(b"1.2.840.10008.1.2.1\0", b"1.2.840.10008.1.2.9\0")
    bad = [elsewhere, cut, bare, unknown_syntax, png_bytes(), b""]
    response = stow(client, *bad, film(), path=f"/dicomweb/studies/{STUDY}")
    assert response.status_code == 202
    answer = Dataset.from_json(response.json())
    assert [
        (item.ReferencedSOPInstanceUID, item.FailureReason, item.ErrorComment.partition(":")[0])
        for item in answer.FailedSOPSequence
    ] == [
        (uid_of(elsewhere), 0xC409, "other_study"),
        (uid_of(cut), 0xC000, "truncated_pixel_data"),
        (uid_of(bare), 0xA900, "no_pixel_data"),
        (uid_of(film(4)), 0xC122, "unsupported_transfer_syntax"),
    ]
    assert [item.FailureReason for item in answer.OtherFailuresSequence] == [0xC000] * 2
    assert len(answer.ReferencedSOPSequence) == len(cases(client)) == 1
    assert stow(client, cut).status_code == stow(client, b"").status_code == 409


def test_content_types_as_clients_spell_them(client):
    for spelling in (
        "multipart/related; type=application/dicom; boundary=EDGE",
        'Multipart/Related;Boundary="EDGE";Type="Application/DICOM"',
        'multipart/related; type="application/dicom; transfer-syntax=*"; boundary=EDGE',
        "multipart/related ; boundary=EDGE ; start=<first>",
    ):
        assert stow(client, film(), **{"Content-Type": spelling}).status_code == 200, spelling


def test_a_request_that_is_itself_wrong(client):
    def post(body, content_type=RELATED, **headers):
        headers["Content-Type"] = content_type
        response = client.post("/dicomweb/studies", content=body, headers=headers)
        return response.status_code, response.json()["code"]

    body = related(film())
    unsupported, malformed = (415, "unsupported_media_type"), (400, "invalid_multipart")
    assert post(film(), "application/dicom") == unsupported
    assert post(body, RELATED.replace("/dicom", "/dicom+json")) == unsupported
    assert post(body, **{"Content-Encoding": "gzip"}) == unsupported
    assert post(body, "multipart/related") == malformed
    assert post(body, RELATED.replace("EDGE", "E" * 999)) == malformed
    assert post(body, RELATED.replace("EDGE", "OTHER")) == malformed
    assert post(b"") == post(b"--EDGE--") == post(film()) == post(body[:-10]) == malformed
    assert cases(client) == []


def test_xml_when_asked_for(client):
    response = stow(client, film(), film(1)[:-999], Accept="application/dicom+xml")
    assert response.headers["content-type"] == "application/dicom+xml"
    root = ElementTree.fromstring(response.content)
    assert root.find("*[@tag='00081199']//*[@tag='00081155']/*").text == uid_of(film())
    assert root.find("*[@tag='00081198']//*[@tag='00081197']/*").text == str(0xC000)


def test_an_outage_or_overload_says_when_to_retry(client, record, monkeypatch):
    for owner, name, value in (
        (record.images, "put", full_disk),
        (record.upload_room, "_whole", _Budget(0, 0)),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            response = stow(client, film(0), film(1))
        assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
        assert cases(client) == []
    assert stow(client, *map(film, range(20))).status_code == 200  # No slot has leaked.


def test_a_crash_on_one_instance_is_not_acknowledged(client, triage):
    triage.answer = None
    answer = Dataset.from_json(stow(client, film(), ct_slice()).json())
    assert [item.FailureReason for item in answer.FailedSOPSequence] == [0x0110]
    assert cases(client) == []


def test_conflicts_are_kept_and_flagged(client):
    stow(client, film(0))
    stow(client, film(1, SOPInstanceUID=uid_of(film(0))))
    stow(client, film(0, SOPInstanceUID="1.2.3", PatientID="PID-0002"))
    assert [[flag["code"] for flag in case["flags"]] for case in cases(client)] == [
        ["patient_conflict", "uid_conflict"],
        ["uid_conflict"],
        ["patient_conflict"],
    ]


def test_past_the_size_limit_a_ct_is_skipped_and_a_radiograph_refused(client, monkeypatch):
    monkeypatch.setattr(instances, "MAX_FILE_BYTES", 4096)
    monkeypatch.setattr("cxr_triage.imaging.limits.MAX_FILE_BYTES", 4096)
    [failure] = Dataset.from_json(stow(client, ct_slice(), film()).json()).FailedSOPSequence
    assert failure.ErrorComment.startswith("file_too_large")
    assert skipped(client) == ["other_modality"]


def test_too_many_parts_are_refused(client, monkeypatch):
    monkeypatch.setattr(multipart, "MAX_INSTANCES", 2)
    assert stow(client, b"", b"").status_code == 409
    assert stow(client, b"", b"", b"").json()["code"] == "too_many_instances"


def test_an_instance_becomes_a_case_before_the_body_ends(app, client):
    whole = related(film(0), film(1))

    def body():
        yield whole[:-100]
        wait_until(lambda: cases(client), 10)
        yield whole[-100:]

    headers = {"Content-Type": RELATED, "Authorization": client.headers["Authorization"]}
    with serve_http(app) as url:
        url += "/dicomweb/studies"
        assert httpx2.post(url, content=body(), headers=headers, trust_env=False).status_code == 200
    assert len(cases(client)) == 2


@pytest.mark.parametrize("path", ["/dicomweb/studies", "/api/v1/cases"])
@pytest.mark.parametrize("length", [999, 10**8])
def test_a_sender_whose_connections_stall_holds_up_no_other(app, key_for, settings, path, length):
    stalled = (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {length}\r\n"
        f"Authorization: {key_for('integration')['Authorization']}\r\n"
        f"Content-Type: {RELATED}\r\nExpect: 100-continue\r\n\r\n"
    )
    with serve_http(app) as url, ExitStack() as stack:
        address = "127.0.0.1", httpx2.URL(url).port
        for number in range(4 * settings.intake_threads):
            connection = stack.enter_context(socket.create_connection(address, 20))
            connection.sendall(stalled.encode())
            if number < (settings.intake_threads if length == 999 else 1):
                assert b"100 Continue" in connection.recv(99)  # It has its slot.
        other = httpx2.Client(base_url=url, headers=key_for("admin"), timeout=20, trust_env=False)
        with other:
            assert stow(other, film()).status_code == 200
            assert other.post("/api/v1/cases", content=film(1)).status_code == 201


NEAR_BOUNDARIES = st.sampled_from(
    [b"\r\n", b"--", b"\r\n--EDG", b"\r\n--EDGEx", b"\r", b"a", b"\0"]
)


@hypothesis_settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(NEAR_BOUNDARIES).map(b"".join), max_size=4), st.integers(1, 40))
def test_parts_survive_any_chunking(files, size):
    files = [b"x" + file for file in files]
    body, reader = related(*files), multipart.PartReader(RELATED)
    for start in range(0, len(body), size):
        reader.feed(body[start : start + size])
    assert (list(reader.ready), reader.finished) == (files, True)
