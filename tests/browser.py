"""The service in a real browser. A test module asks for it with

    pytest_plugins = ["tests.browser"]

`page_for("radiologist")` gives a signed-in page, on which `page.goto("/worklist")` reaches the same
app as the `client` and `record` fixtures. A script error or a breach of the content security policy
fails the test. That policy forbids `eval`, so wait with `expect`, not with `wait_for_function`.

PYTEST_DONT_REWRITE, since a test module may import this one before pytest loads it as a plugin.
"""

import shutil
import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from sqlalchemy import select

from cxr_triage.accounts.cookies import SESSION
from cxr_triage.accounts.sessions import csrf_token, start_session
from cxr_triage.accounts.tables import User

LAPTOP = {"width": 1280, "height": 720}
PORTRAIT_4K = {"width": 2160, "height": 3840}


def open_session(app, role, name=None):
    """The secret of a new session for the user of that name, who is made if need be."""
    name = name or role
    with app.state.database.writing() as session:
        user = session.scalar(select(User).filter_by(name=name))
        if user is None:
            user = User(name=name, login=name.casefold(), role=role)
            session.add(user)
            session.flush()
        return start_session(session, user, app.state.settings)


def session_headers(app, role, name=None):
    """What a signed-in browser sends, for a test that needs no browser."""
    secret = open_session(app, role, name)
    return {"Cookie": f"{SESSION}={secret}", "X-CSRF-Token": csrf_token(secret)}


@contextmanager
def serve(app, **tls):
    """An ASGI app's URL on loopback. Its lifespan is the caller's to run."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1, **tls
        )
        server = uvicorn.Server(config)
        url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


# Not for the whole run: while Playwright lives, no other test on this thread can run an event loop.
@pytest.fixture(scope="module")
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="Browser tests need playwright")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("chromium is not installed")
    api.expect.set_options(timeout=15_000)
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def site(app, anonymous):
    """The URL at which `app` is served. `anonymous` runs its lifespan."""
    with serve(app) as url:
        yield url


@pytest.fixture
def page_for(chromium, app, site):
    """Each call gives a page in a browser of its own; with no role, a signed-out one."""
    faults = []

    def note_breach(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with ExitStack() as stack:

        def open_page(role=None, name=None, viewport=LAPTOP, **options):
            context = chromium.new_context(base_url=site, viewport=viewport, **options)
            stack.callback(context.close)
            if role:
                secret = open_session(app, role, name)
                context.add_cookies([{"name": SESSION, "value": secret, "url": site}])
            context.on("console", note_breach)
            context.on("weberror", lambda failure: faults.append(str(failure.error)))
            return context.new_page()

        yield open_page
    assert not faults, faults


def assert_accessible(page):
    """No serious or critical axe-core finding in the page as it now stands."""
    axe = pytest.importorskip(
        "axe_playwright_python.sync_playwright", reason="axe-playwright-python is not installed"
    )
    findings = [
        (violation["id"], node["html"], node["failureSummary"])
        for violation in axe.Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
    assert not findings, findings
