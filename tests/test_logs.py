import errno
import json
import logging
import sys
import threading
import warnings

import pytest
import structlog

from cxr_triage.logs import configure_logs
from tests.radiographs import dicom_bytes

NAME = "Lovelace"


@pytest.fixture
def read_log(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    for owner, name in [
        (logging, "raiseExceptions"),
        (sys, "excepthook"),
        (sys, "unraisablehook"),
        (threading, "excepthook"),
    ]:
        monkeypatch.setattr(owner, name, getattr(owner, name))

    def read(action):
        configure_logs("debug")
        action()
        text = capsys.readouterr().err
        assert NAME not in text
        return [json.loads(line) for line in text.splitlines()]

    yield read
    logging.captureWarnings(False)
    structlog.reset_defaults()


def test_requests_are_logged_by_route_without_what_was_sent(client, read_log):
    def send():
        client.post("/api/v1/cases", files={"file": (NAME, dicom_bytes(PatientName=NAME))})
        client.get(f"/api/v1/cases/{NAME}?name={NAME}")
        client.get(f"/{NAME}")

    assert [(e["route"], e["status"], e["code"], e["actor"]) for e in read_log(send)] == [
        ("/api/v1/cases", 201, None, "key:admin#1"),
        ("/api/v1/cases/{case_id}", 404, "case_not_found", "key:admin#1"),
        (None, 404, "not_found", None),
    ]


def test_a_crash_is_logged_by_kind_and_place_under_the_request_id(client, triage, read_log):
    responses = []
    triage.assess = lambda radiograph: int(NAME)
    crash, _ = read_log(
        lambda: responses.append(client.post("/api/v1/cases", content=dicom_bytes()))
    )
    problem = responses[0].json()
    assert (problem["status"], problem["code"]) == (500, "internal_error")
    assert crash["request_id"] in problem["detail"]
    assert NAME not in problem["detail"]
    assert crash["exceptions"][0]["type"] == "ValueError"
    assert any("cases.intake" in place for place in crash["exceptions"][0]["stack"])


def test_other_libraries_cannot_quote_a_header(read_log):
    def complain():
        logging.getLogger("a_library").warning("Invalid value %s", NAME)
        logging.getLogger("uvicorn.error").error("Crashed", exc_info=ValueError(NAME))
        warnings.showwarning(NAME, UserWarning, "valuerep.py", 1)

    events = [line["event"] for line in read_log(complain)]
    assert events == ["library_message", "Crashed", "library_message"]


def test_threads_the_queue_and_broken_formats_cannot_quote_one_either(read_log):
    def crash():
        thread = threading.Thread(target=int, args=[NAME])
        thread.start()
        thread.join()
        logging.getLogger("dbos").error("Step failed: %s", NAME)
        logging.getLogger("a_library").error("Number %d", NAME)
        sys.excepthook(ValueError, ValueError(NAME), None)

    events = [line["event"] for line in read_log(crash)]
    assert events == ["thread_crashed", "library_message", "crashed"]


def test_a_method_is_not_logged_as_sent(anonymous, read_log):
    (line,) = read_log(lambda: anonymous.request(NAME, "/healthz"))
    assert (line["method"], line["status"]) == ("other", 405)


def test_a_log_on_a_full_disk_fails_no_request(client, read_log, monkeypatch):
    def refuse(text):
        raise OSError(errno.ENOSPC, "No space left on device")

    def send():
        with monkeypatch.context() as patch:
            patch.setattr(sys.stderr, "write", refuse)
            assert client.post("/api/v1/cases", content=dicom_bytes()).status_code == 201

    assert read_log(send) == []
