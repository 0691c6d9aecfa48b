import pytest

from tests.browser import assert_accessible
from tests.pacs.outbound.receivers import webhook_to
from tests.radiographs import dicom_bytes

pytest_plugins = ["tests.browser"]
expect = pytest.importorskip("playwright.sync_api", reason="Browser tests need playwright").expect


@pytest.fixture
def service(request, start, web):
    return start(*[webhook_to(web)] * getattr(request, "param", 1))


@pytest.fixture
def app(service):
    return service.app


@pytest.mark.parametrize("service", [0], indirect=True)
def test_with_no_destination_it_says_how_to_add_one(service, page_for):
    page = page_for("admin")
    page.goto("/deliveries")
    expect(page.get_by_text("CXR_TRIAGE_PEERS_FILE")).to_be_visible()
    assert_accessible(page)


def test_an_admin_clears_the_list_by_keyboard(service, web, page_for):
    web.answer = lambda request: (422, b"<img src=x onerror=alert(1)>")
    service.receive()
    for patient in ("A", "B"):
        service.receive(data=dicom_bytes(PatientID=patient))
    service.send()
    page = page_for("admin")
    page.goto("/deliveries")
    rows = page.locator("#rows tr")
    expect(rows).to_have_count(3)
    expect(rows.last).to_contain_text("<img src=x onerror=alert(1)>")
    assert_accessible(page)

    def press(name, row, confirm=None):
        row.get_by_role("button", name=name).press("Enter")
        if confirm:
            page.get_by_role("dialog").get_by_role("button", name=confirm).press("Enter")

    press("Retry", rows.last)
    expect(rows).to_have_count(2)
    expect(page.locator("#list")).to_be_focused()
    press("Send anyway", rows.first, "Cancel")
    press("Dismiss", rows.last, "Dismiss it")
    expect(rows).to_have_count(1)
    press("Send anyway", rows.first, "Send it")
    expect(page.get_by_text("Nothing needs attention")).to_be_visible()

    web.answer = lambda request: (200, b"")
    service.send()
    assert service.deliveries("state") == [("sent",), ("dismissed",), ("sent",)]
    page.get_by_role("button", name="Sent").press("Enter")
    expect(rows).to_have_count(2)
    expect(page.get_by_text("Up to date")).to_be_visible()


def test_an_outage_is_shown_and_so_is_a_stale_button(service, web, page_for):
    web.answer = lambda request: (503, b"")
    case = service.receive()
    service.send()
    page = page_for("admin")
    page.clock.install()
    page.clock.pause_at("2100-01-01")  # So that the page does not refresh itself.
    page.goto("/deliveries")
    expect(page.locator("#outages")).to_contain_text("503 Service Unavailable")
    page.get_by_role("button", name="Waiting").click()
    expect(page.locator("#rows tr")).to_have_count(1)
    service.review(case, "normal")
    page.get_by_role("button", name="Retry: ").click()
    expect(page.get_by_role("alert")).to_contain_text("It is superseded")
