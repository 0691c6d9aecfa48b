import pytest
from fastapi import Request

from cxr_triage import NOTICE
from cxr_triage.accounts.principal import Principal, Role
from cxr_triage.web.pages import render


def page_for(principal, **context):
    scope = {"type": "http", "path": "/", "headers": [], "state": {"principal": principal}}
    return render(Request(scope), "web/error.html", status=404, title="Lost", **context)


def test_text_stays_text():
    page = page_for(Principal("user", 1, "<i>", Role.ADMIN), message="<script>")
    html = page.body.decode()
    assert page.status_code == 404
    assert "&lt;script&gt;" in html and "&lt;i&gt;" in html
    assert NOTICE.split(";")[1] in html


@pytest.mark.parametrize(
    ("role", "worklist", "audit"),
    [(None, False, False), (Role.RADIOLOGIST, True, False), (Role.ADMIN, True, True)],
)
def test_navigation_follows_the_role(role, worklist, audit):
    html = page_for(role and Principal("user", 1, "Reader", role), message="").body.decode()
    assert ('"/worklist"' in html, '"/admin/audit"' in html) == (worklist, audit)


def test_static_files_are_open_and_revalidated(anonymous):
    first = anonymous.get("/static/web/base.css")
    assert first.headers["Content-Type"].startswith("text/css")
    again = anonymous.get("/static/web/base.css", headers={"If-None-Match": first.headers["ETag"]})
    assert again.status_code == 304


@pytest.mark.parametrize("path", ["web/%2E%2E/pages.py", "nowhere/a.css", "web/", "web/%00"])
def test_nothing_else_is_served(anonymous, path):
    assert anonymous.get(f"/static/{path}").status_code == 404
