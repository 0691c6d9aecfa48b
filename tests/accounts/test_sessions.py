from datetime import timedelta

import pytest

from cxr_triage.accounts.headers import POLICY
from cxr_triage.accounts.tables import UserSession
from cxr_triage.web.pages import NAVIGATION
from tests.accounts.support import (
    HTML,
    backdate,
    is_signed_in,
    join,
    read_trail,
    sign_in,
    visitor,
)


@pytest.fixture
def reader(app):
    return join(app, "Reader A")


def test_a_signed_out_browser_is_sent_to_sign_in_and_a_script_is_told(anonymous):
    response = anonymous.get("/admin/users?a=b", headers=HTML, follow_redirects=False)
    assert response.headers["Location"] == "/sign-in?next=%2Fadmin%2Fusers%3Fa%3Db"
    assert anonymous.get("/admin/users").json()["code"] == "not_authenticated"


def test_an_integration_key_opens_no_page(anonymous, key_for):
    assert anonymous.get("/admin/users", headers=key_for("admin")).status_code == 200
    for path in ("/", "/account", *(path for _, path, _ in NAVIGATION)):
        response = anonymous.get(path, headers=key_for("integration") | HTML)
        assert (response.status_code, "opens no pages" in response.text) == (403, True), path


@pytest.mark.parametrize(
    ("method", "path"),
    [
        *(("GET", path) for path in ("/admin/users", "/admin/audit")),
        *(("POST", f"/admin/users{path}") for path in ("", "/1", "/keys", "/keys/1/revoke")),
        *(("POST", f"/admin/audit{path}") for path in ("", "/export")),
    ],
)
def test_a_radiologist_is_no_admin(reader, method, path):
    assert reader.request(method, path).json()["code"] == "forbidden"


@pytest.mark.every_database
def test_polling_does_not_keep_a_session_alive_but_input_does(app, reader):
    backdate(app, UserSession.active_at, timedelta(minutes=29))
    assert is_signed_in(reader)
    assert reader.get("/account", headers=HTML).status_code == 200
    assert reader.post("/api/v1/cases/0/reviews", json={"label": "normal"}).status_code == 404
    assert reader.get("/session").json()["idle"] <= 60
    reader.post("/session/activity")
    assert reader.get("/session").json()["idle"] > 29 * 60

    backdate(app, UserSession.active_at, timedelta(minutes=30))
    assert reader.post("/session/activity").json()["code"] == "session_ended"
    assert not is_signed_in(reader)


def test_a_busy_session_ends_too(app, reader):
    backdate(app, UserSession.started_at, timedelta(hours=11.9))
    assert reader.post("/session/activity").status_code == 204
    backdate(app, UserSession.started_at, timedelta(hours=12))
    assert not is_signed_in(reader)


def test_signing_out_or_in_again_kills_the_cookie(app, reader):
    copy = visitor(app, cookies=dict(reader.cookies))
    sign_in(second := visitor(app), "Reader A")
    assert reader.post("/sign-out").headers["Location"] == "/sign-in"
    assert (is_signed_in(copy), is_signed_in(second)) == (False, True)
    assert read_trail(app, "session.ended")[0].actor == "user:Reader A#1"

    copy = visitor(app, cookies=dict(second.cookies))
    sign_in(second, "Reader A")
    assert (is_signed_in(copy), is_signed_in(second)) == (False, True)


def test_a_change_by_cookie_needs_that_sessions_token(app, reader):
    token = reader.headers.pop("X-CSRF-Token")
    for wrong in ("", "\u00e9", join(app, "Reader B").headers["X-CSRF-Token"]):
        header = {b"X-CSRF-Token": wrong.encode()}
        for response in (
            reader.post("/api/v1/cases", content=b"x"),
            reader.post("/api/v1/cases", content=b"x", headers=header),
            reader.post("/sign-out", data={"csrf_token": wrong}),
        ):
            assert response.json()["code"] == "invalid_csrf_token"
    assert reader.post("/sign-out", data={"csrf_token": token}).status_code == 303


def test_a_wrong_key_is_not_rescued_by_a_cookie(reader):
    assert reader.get("/api/v1/cases", headers={"Authorization": "Bearer no"}).status_code == 401


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_kept_from_scripts_and_plain_http(app, reader, scheme):
    browser = visitor(app, base_url=f"{scheme}://testserver")
    pair, *attributes = sign_in(browser, "Reader A").headers["Set-Cookie"].split("; ")
    secure = scheme == "https"
    assert pair.startswith("__Host-cxr_session=" if secure else "cxr_session=")
    assert set(attributes) == {"HttpOnly", "Path=/", "SameSite=lax", *["Secure"] * secure}
    assert ("Strict-Transport-Security" in browser.get("/account").headers) == secure
    assert is_signed_in(browser)


@pytest.mark.parametrize("path", ["/account", "/admin/users", "/set-password", "/docs"])
def test_every_page_has_the_strict_headers(reader, path):
    headers = reader.get(path, headers=HTML).headers
    assert headers["Content-Security-Policy"].startswith(POLICY)
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert (headers["X-Frame-Options"], headers["Cache-Control"]) == ("DENY", "no-store")
