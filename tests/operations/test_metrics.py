import time

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import SecretStr
from sqlalchemy import text

from tests.doubles import NARROW_MARGIN, assessment

METRICS_KEY = "m" * 32
AS_PROMETHEUS = {"Authorization": f"Bearer {METRICS_KEY}"}


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"metrics_key": SecretStr(METRICS_KEY)})


def scrape(client):
    """Each value by its short name and its labels' values."""
    page = client.get("/metrics", headers=AS_PROMETHEUS).raise_for_status().text
    return {
        (sample.name.removeprefix("cxr_triage_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }


def test_metrics_need_a_key_and_theirs_opens_nothing_else(anonymous, key_for):
    for headers in ({}, {"Authorization": b"Bearer \xe9"}, {"Authorization": "Bearer m"}):
        assert anonymous.get("/metrics", headers=headers).status_code == 401
    assert anonymous.get("/metrics", headers=key_for("integration")).status_code == 200
    assert anonymous.get("/api/v1/cases", headers=AS_PROMETHEUS).status_code == 401


@pytest.mark.every_database
def test_gauges_follow_the_record(client, triage, add_case, finish_work):
    posts = ("http_requests_total", "POST", "/api/v1/cases", "201")
    before = scrape(client)
    add_case(1)
    triage.answer = assessment("pneumonia", NARROW_MARGIN)
    add_case(2)
    finish_work(until=lambda: scrape(client)["destination_down_seconds", "ris"])
    client.post("/api/v1/batches", files={"files": b"text"}).raise_for_status()
    after = scrape(client)
    assert after[posts] - before.get(posts, 0) == 2
    for gauge, value in {
        ("recent_cases", "predict", "api"): 1,
        ("recent_cases", "refer", "api"): 1,
        ("worklist_cases", "high"): 1,
        ("unsent_deliveries", "ris", "waiting"): 2,
        ("waiting_batch_files",): 1,
    }.items():
        assert (before.get(gauge, 0), after[gauge]) == (0, value), gauge
    assert after["worklist_wait_seconds", "high"] > 0
    assert after["disk_free_bytes", "originals"] > 0


def test_a_backup_shows(client, command, tmp_path):
    assert scrape(client)["last_backup_timestamp_seconds",] == 0
    command("backup", tmp_path / "backup")
    assert scrape(client)["last_backup_timestamp_seconds",] == pytest.approx(time.time(), abs=60)


def test_nothing_that_was_sent_becomes_a_label(client, add_case):
    add_case(1, PatientID="Lovelace", PatientName="Lovelace", StationName="Lovelace")
    client.get("/api/v1/cases/Lovelace?name=Lovelace")
    client.get("/Lovelace")
    client.request("Lovelace", "/healthz")
    assert "lovelace" not in repr(scrape(client)).lower()


def test_a_scrape_reports_a_database_that_fails(anonymous, record):
    assert scrape(anonymous)["database_up",] == 1
    with record.database.writing() as session:
        session.execute(text("DROP TABLE workers"))
    assert scrape(anonymous)["database_up",] == 0
