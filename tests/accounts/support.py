"""Steps that a person takes, through the same routes as a browser."""

import re
from urllib.parse import urldefrag

from fastapi.testclient import TestClient
from sqlalchemy import select, update

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.accounts.users import find_user, invite_user
from cxr_triage.database import now

PASSWORD = "marble otter fence 41"
OTHER_PASSWORD = "quiet lantern soup 87"
HTML = {"Accept": "text/html"}


def visitor(app, address="192.0.2.1", **options):
    return TestClient(app, follow_redirects=False, client=(address, 1), **options)


def invite(app, name, role="radiologist"):
    with app.state.database.writing() as session:
        return invite_user(session, name, role, "", actor="test")


def use_link(browser, link, password=PASSWORD, **fields):
    fields = {"token": urldefrag(link).fragment, "password": password, **fields}
    return browser.post("/set-password", data=fields)


def join(app, name, role="radiologist"):
    """A new user's signed-in browser, which sends its CSRF token with every request."""
    browser = visitor(app)
    assert use_link(browser, invite(app, name, role)).status_code == 204
    browser.headers["X-CSRF-Token"] = read_csrf_token(browser)
    return browser


def read_csrf_token(browser):
    return re.search(r'"csrf-token" content="(\w+)"', browser.get("/account").text)[1]


def sign_in(browser, name, password=PASSWORD, **fields):
    return browser.post("/sign-in", data={"name": name, "password": password, **fields})


def is_signed_in(browser):
    return {200: True, 401: False}[browser.get("/api/v1/cases").status_code]


def administer(app, change, name, *arguments):
    with app.state.database.writing() as session:
        return change(session, find_user(session, name), *arguments, actor="test")


def backdate(app, column, age):
    with app.state.database.writing() as session:
        session.execute(update(column.class_).values({column: now() - age}))


def read_trail(app, action):
    with app.state.database.reading() as session:
        events = select(AuditEvent.actor, AuditEvent.case_id, AuditEvent.detail)
        return session.execute(events.filter_by(action=action).order_by(AuditEvent.id)).all()
