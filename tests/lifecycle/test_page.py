import pytest

from cxr_triage.lifecycle import jobs
from cxr_triage.lifecycle.tables import Trial
from cxr_triage.triage import Triage
from cxr_triage.work import run_worker
from tests.browser import assert_accessible, session_headers
from tests.bundles import vary_bundle
from tests.lifecycle.support import assess_by_script, list_changes

pytest_plugins = ["tests.browser"]


@pytest.fixture
def able(ward, command, tmp_path):
    bundle = vary_bundle(tmp_path / "able")
    command("models", "add", bundle.folder)
    ward.fill()
    return bundle.id


def sign_in(client, app):
    del client.headers["Authorization"]
    headers = session_headers(app, "admin")
    # In the jar, since a redirect drops a Cookie header.
    client.cookies.set(*headers.pop("Cookie").split("=", 1))
    client.headers.update(headers)


def test_an_admin_compares_promotes_and_rolls_back(ward, able, record, page_for):
    from playwright.sync_api import expect

    first = ward.find_serving()
    jobs.shadow.run(record)
    page = page_for("admin", "ada")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("/admin/models")
    expect(page.get_by_text("Of the latest 13 cases in shadow")).to_be_visible()
    expect(page.get_by_role("button", name="Promote")).to_be_disabled()

    with run_worker(record):
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_text("The candidate is no worse on any measure")).to_be_visible()
        assert_accessible(page)
        page.get_by_role("button", name="Promote").click()
        expect(page.get_by_role("heading", name=f"Serving {able}")).to_be_visible()
    assert ward.find_serving() == able

    page.get_by_role("button", name=f"Roll back to {first}").click()
    expect(page.get_by_role("heading", name=f"Serving {first}")).to_be_visible()
    assert ward.find_serving() == first
    assert list_changes(record.database)[-2:] == [
        ("user:ada#1", "model.promoted"),
        ("user:ada#1", "model.rolled_back"),
    ]


def test_a_stale_page_or_a_withdrawn_candidate_changes_nothing(ward, able, app, record):
    first = ward.find_serving()
    sign_in(ward.client, app)

    def press(action, bundle):
        return ward.client.post(f"/admin/models/{action}", data={"bundle": bundle})

    for action in ("compare", "promote", "withdraw", "rollback"):
        answer = press(action, "0" * 16)
        assert (answer.status_code, "changed meanwhile" in answer.text) == (409, True)

    assert "Comparing once more" in press("promote", able).text
    assert "No candidate" in press("withdraw", able).text
    jobs.run_trial.run(record, 1)
    assert record.bundle.id == first
    with record.database.reading() as session:
        assert "changed meanwhile" in session.get_one(Trial, 1).error


def test_a_comparison_ends_when_its_candidate_is_withdrawn(ward, able, app, record, monkeypatch):
    sign_in(ward.client, app)
    ward.client.post("/admin/models/compare", data={"bundle": able}).raise_for_status()
    judged = []

    def withdraw_meanwhile(triage, radiograph):
        judged.append(radiograph)
        ward.client.post("/admin/models/withdraw", data={"bundle": able})
        return assess_by_script(triage, radiograph)

    monkeypatch.setattr(Triage, "assess", withdraw_meanwhile)
    jobs.run_trial.run(record, 1)

    assert len(judged) == 1
    with record.database.reading() as session:
        assert "changed meanwhile" in session.get_one(Trial, 1).error


def test_a_reader_in_blind_mode_sees_no_counts_of_live_cases(ward, able, app, record):
    jobs.shadow.run(record)
    sign_in(ward.client, app)
    assert "cases in shadow" in ward.client.get("/admin/models").text

    ward.client.post("/reading/blind-mode", json={"on": True}).raise_for_status()
    page = ward.client.get("/admin/models").text
    assert "Hidden while you read blind" in page
    assert "cases in shadow" not in page
    assert "turned away" not in page
