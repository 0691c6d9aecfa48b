"""The pages in a real browser."""

from datetime import timedelta

import pytest

from cxr_triage.accounts.links import create_first_link
from cxr_triage.accounts.tables import UserSession
from tests.accounts.support import OTHER_PASSWORD, PASSWORD, backdate
from tests.browser import assert_accessible

pytest_plugins = ["tests.browser"]

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect

MARKUP = '<img src=x onerror="alert(1)">'


def type_lines(page, *fields):
    """Fill a form from the focused field on, by keyboard alone, and send it."""
    for number, text in enumerate(fields, 1):
        page.keyboard.insert_text(text)
        page.keyboard.press("Enter" if number == len(fields) else "Tab")


def test_from_the_first_link_to_a_changed_password_by_keyboard(app, site, page_for):
    with app.state.database.writing() as session:
        link = create_first_link(session, site)
    page, urls = page_for(), []
    page.on("request", lambda request: urls.append(f"{request.url} {request.headers}"))
    page.goto("/")
    expect(page.get_by_text("Nobody has an account yet")).to_be_visible()

    page.goto(link)
    expect(page.get_by_label("Name")).to_be_focused()
    type_lines(page, "Admin A", "password1234", "password1234")
    expect(page.get_by_role("alert")).to_contain_text("easy to guess")
    assert_accessible(page)
    type_lines(page, PASSWORD, PASSWORD)
    page.wait_for_url(f"{site}/worklist")
    assert not [url for url in urls if link.partition("#")[2] in url]

    page.goto("/account")
    page.get_by_label("Current password").focus()
    type_lines(page, PASSWORD, OTHER_PASSWORD, OTHER_PASSWORD)
    expect(page.get_by_role("status")).to_contain_text("password is changed")
    assert_accessible(page)

    page.get_by_role("button", name="Sign out").press("Enter")
    page.wait_for_url("**/sign-in")
    page.goto("/admin/users")
    expect(page.get_by_label("Name")).to_be_focused()
    type_lines(page, "admin a", PASSWORD)
    expect(page.get_by_role("alert")).to_contain_text("name or password is wrong")
    assert_accessible(page)
    type_lines(page, OTHER_PASSWORD)
    page.wait_for_url(f"{site}/admin/users")

    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")


def test_an_admin_invites_disables_and_audits_a_user_whose_name_is_markup(site, page_for):
    admin, guest = page_for("admin"), page_for()
    admin.on("dialog", lambda dialog: dialog.accept())
    admin.goto("/admin/users")
    admin.get_by_label("User name").focus()
    type_lines(admin, MARKUP)
    link = admin.locator("#secret").inner_text()
    assert_accessible(admin)
    admin.reload()
    expect(admin.get_by_role("alert")).to_have_count(0)

    guest.goto(link)
    expect(guest.get_by_label("Name")).to_have_value(MARKUP)
    type_lines(guest, PASSWORD, PASSWORD)
    guest.wait_for_url(f"{site}/worklist")
    assert guest.goto("/admin/users").status == 403
    assert_accessible(guest)

    admin.get_by_role("button", name=f"Disable: {MARKUP}").click()
    expect(admin.get_by_role("alert")).to_have_text(f"{MARKUP} is disabled and signed out.")
    guest.reload()
    expect(guest.get_by_role("status")).to_contain_text("session has ended")

    admin.goto("/admin/audit")
    admin.get_by_label("Action").select_option("user.disabled")
    admin.get_by_role("button", name="Search").click()
    expect(admin.get_by_text("Times are in UTC")).to_be_visible()
    expect(admin.locator("tbody tr")).to_have_count(1)
    expect(admin.locator("tbody")).to_contain_text(MARKUP)
    assert_accessible(admin)
    with admin.expect_download() as download:
        admin.get_by_role("button", name="Export CSV").click()
    assert len(download.value.path().read_text(encoding="utf-8").splitlines()) == 2


def test_a_dismissed_question_changes_nothing(page_for, key_for):
    key_for("integration", "ris")
    page, questions = page_for("admin"), []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    page.goto("/admin/users")
    page.get_by_role("button", name="Revoke: ris").click()
    page.reload()
    expect(page.get_by_role("row", name="ris")).to_contain_text("active")
    assert len(questions) == 1


def test_an_idle_page_warns_stays_for_a_key_and_otherwise_leaves(app, page_for):
    page = page_for("radiologist")
    page.clock.install()
    backdate(app, UserSession.active_at, timedelta(minutes=29, seconds=20))
    page.goto("/account")
    expect(page.get_by_role("alert")).to_contain_text("about to be signed out")
    page.keyboard.press("Shift")
    expect(page.get_by_role("alert")).to_have_count(0)

    backdate(app, UserSession.active_at, timedelta(minutes=30))
    page.clock.fast_forward("01:00")
    page.wait_for_url("**/sign-in?next=%2Faccount")


def test_an_idle_page_leaves_even_if_the_service_cannot_be_asked(page_for):
    page = page_for("radiologist")
    page.clock.install()
    with page.expect_request_finished(lambda request: request.url.endswith("/session")):
        page.goto("/account")
    page.route("**/session", lambda route: route.abort())
    with page.expect_request("**/sign-in?next=%2Faccount"):
        page.clock.run_for("31:00")


def test_the_api_docs_work_under_the_policy(page_for):
    page = page_for()
    page.goto("/docs")
    page.get_by_text("/healthz").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"ok"')
