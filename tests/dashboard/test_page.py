from datetime import timedelta

import pytest

from tests.browser import LAPTOP, PORTRAIT_4K, assert_accessible
from tests.dashboard.support import NOW
from tests.doubles import NARROW_MARGIN

pytest_plugins = ["tests.browser"]
expect = pytest.importorskip("playwright.sync_api", reason="Browser tests need playwright").expect

MARKUP = "<img src=x onerror=alert(1)>" + "W" * 36


def test_an_empty_site_and_a_wrong_period_say_what_to_do(hospital, page_for):
    page = page_for("radiologist")
    page.goto("/dashboard")
    expect(page.get_by_role("link", name="Upload radiographs")).to_be_visible()
    assert_accessible(page)
    page.get_by_label("First day").fill("2025-03-10")
    page.get_by_label("Last day").fill("2025-03-01")
    page.get_by_role("button", name="Show").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("2025-03-10, is after its last, 2025-03-01")
    assert_accessible(page)


def test_a_quality_lead_finds_the_drifted_device_and_exports(hospital, page_for):
    for number in range(30):
        hospital.receive(at=NOW - timedelta(days=1 + number % 5), distance=20, device=MARKUP)
    for verdict in ("normal", "normal", "normal", "other"):
        hospital.review(hospital.receive(drawn=True), verdict, blind=True)
    hospital.review(hospital.receive("covid19", NARROW_MARGIN), "pneumonia")

    page = page_for("radiologist")
    page.goto("/dashboard")
    expect(page.get_by_role("alert")).to_contain_text(f"Check {MARKUP}.")
    expect(page.locator(".headlines .figure")).to_have_text(
        ["35", "2.9%", "within 30 min", "25.0%"]
    )
    page.get_by_text("Figures for each day").press("Enter")
    expect(page.get_by_role("row", name="20 Mar 5 4 0 0 1 20.0%")).to_be_visible()
    page.get_by_text("Referred, read with the model in view").press("Enter")
    assert_accessible(page)
    for viewport in (LAPTOP, PORTRAIT_4K):
        page.set_viewport_size(viewport)
        fits = "all => all.every(one => one.scrollWidth <= one.clientWidth)"
        assert page.locator("html, .card").evaluate_all(fits)

    page.get_by_role("link", name="Today").press("Enter")
    expect(page.locator(".headlines .figure").first).to_have_text("5")
    expect(page.get_by_role("alert")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").press("Enter")
    assert "2025-03-20,2025-03-20,volume,,cases,5," in download.value.path().read_text("utf-8")
