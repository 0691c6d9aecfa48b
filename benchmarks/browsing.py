"""A running service with a signed-in reader, for the scripts here that need a browser."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from playwright.sync_api import Browser, Page, sync_playwright

from cxr_triage.accounts.cookies import SESSION
from cxr_triage.database import open_database
from cxr_triage.settings import Settings
from tests.browser import session_headers


def sign_in(
    data_dir: Path, name: str, database_url: str | None = None, role: str = "radiologist"
) -> dict[str, str]:
    """The headers of a reader's session in that store."""
    settings = Settings(data_dir=data_dir, database_url=database_url)
    with closing(open_database(settings)) as database:
        app = SimpleNamespace(state=SimpleNamespace(settings=settings, database=database))
        return session_headers(app, role, name)


@contextmanager
def open_browser() -> Iterator[Browser]:
    """A Chromium with no GPU, the slowest that a reader could have."""
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


def add_page(browser: Browser, url: str, headers: dict[str, str], viewport: dict[str, int]) -> Page:
    context = browser.new_context(base_url=url, viewport=viewport, locale="en-GB")
    secret = headers["Cookie"].partition("=")[2]
    context.add_cookies([{"name": SESSION, "value": secret, "url": url}])
    return context.new_page()


@contextmanager
def open_page(url: str, headers: dict[str, str], viewport: dict[str, int]) -> Iterator[Page]:
    with open_browser() as browser:
        yield add_page(browser, url, headers, viewport)
