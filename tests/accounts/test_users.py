import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from cxr_triage.accounts.users import change_role, disable_user, enable_user, reset_password
from cxr_triage.cli import build_cli
from cxr_triage.errors import CxrTriageError
from tests.accounts.support import (
    OTHER_PASSWORD,
    administer,
    invite,
    is_signed_in,
    join,
    read_trail,
    sign_in,
    use_link,
    visitor,
)


def shown_secret(response):
    return html.unescape(re.search(r'id="secret">(.*?)<', response.text)[1])


def test_the_command_line_manages_a_user_of_a_running_service(app, settings):
    def users(*arguments, **variables):
        environment = {"CXR_TRIAGE_DATA_DIR": str(settings.data_dir), **variables}
        result = CliRunner().invoke(build_cli(["users"]), ["users", *arguments], env=environment)
        assert result.exit_code == 0, result.output
        return result.stdout.strip()

    join(app, "Admin A", "admin")
    link = users("invite", "[b]Reader", "--role", "Radiologist")
    assert re.fullmatch(r"http://127\.0\.0\.1:8000/set-password#[\w-]{43}", link)
    assert re.search(r"2 +\[b\]Reader +radiologist +no password yet", users("list"))
    use_link(browser := visitor(app), link)
    assert browser.get("/admin/users").status_code == 403
    users("role", "[B]reader", "admin")
    assert browser.get("/admin/users").status_code == 200

    users("disable", "2")
    users("enable", "2")
    assert not is_signed_in(browser)
    assert sign_in(browser, "[b]Reader").status_code == 303

    link = users("reset", "2", CXR_TRIAGE_PUBLIC_URL="https://CXR.example.org:443/")
    assert link.startswith("https://cxr.example.org/set-password#")
    assert not is_signed_in(browser)
    assert sign_in(browser, "[b]Reader").status_code == 403
    assert use_link(browser, link, OTHER_PASSWORD).status_code == 204
    assert read_trail(app, "user.reset") == [("cli", None, "[b]Reader#2 (admin)")]


@pytest.mark.every_database
def test_the_last_admin_who_can_sign_in_is_never_locked_out(app):
    admin = join(app, "Admin A", "admin")
    invite(app, "Admin B", "admin")
    for change in ("disable", "radiologist"):
        response = admin.post("/admin/users/1", data={"change": change})
        assert (response.status_code, "last admin" in response.text) == (409, True)
    link = shown_secret(admin.post("/admin/users/1", data={"change": "reset"}))
    assert sign_in(visitor(app), "Admin A").status_code == 303
    use_link(visitor(app), link, OTHER_PASSWORD)
    assert not is_signed_in(admin)


@pytest.mark.every_database
def test_admins_who_demote_each_other_at_once_leave_one(app):
    names = [f"Admin {letter}" for letter in "ABCD"]
    for name in names:
        join(app, name, "admin")
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(administer, app, change_role, name, "radiologist") for name in names]
    assert [attempt.exception().code for attempt in tries if attempt.exception()] == ["last_admin"]


def test_a_link_dies_when_it_is_replaced_or_its_user_is_disabled(app):
    first = invite(app, "Reader A")
    second = administer(app, reset_password, "Reader A", "")
    assert use_link(visitor(app), first).status_code == 410
    administer(app, disable_user, "Reader A")
    with pytest.raises(CxrTriageError, match="Enable them first"):
        administer(app, reset_password, "Reader A", "")
    administer(app, enable_user, "Reader A")
    assert use_link(visitor(app), second).status_code == 410


@pytest.mark.every_database
def test_the_page_names_what_is_wrong(app):
    admin = join(app, "Admin A", "admin")
    for path, form, status, words in [
        ("", {"name": " admin  a", "role": "admin"}, 409, "has that name already"),
        ("", {"name": "12", "role": "admin"}, 422, "not all digits"),
        ("", {"name": "a\0b", "role": "admin"}, 422, "printable"),
        ("", {"name": "Robot", "role": "integration"}, 422, "Give a program an API key"),
        ("/keys", {"name": "pacs"}, 422, "role is"),
        ("/keys/9/revoke", {}, 404, "No active key"),
        (f"/{10**30}", {"change": "disable"}, 404, "No user"),
    ]:
        response = admin.post(f"/admin/users{path}", data=form)
        assert (response.status_code, words in response.text) == (status, True)


def test_a_key_from_the_page_is_shown_once_and_works_until_revoked(app):
    admin = join(app, "Admin A", "admin")
    key = shown_secret(admin.post("/admin/users/keys", data={"name": "ris", "role": "integration"}))
    program = visitor(app, headers={"Authorization": f"Bearer {key}"})
    assert is_signed_in(program)
    assert key not in admin.get("/admin/users").text
    admin.post("/admin/users/keys/1/revoke")
    assert not is_signed_in(program)
