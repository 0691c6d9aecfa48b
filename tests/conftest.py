"""Fixtures for a service with a scripted model. Mark a test `every_database` to run it on both."""

import os
import uuid
from contextlib import closing
from functools import cache

import pytest
from fastapi.testclient import TestClient

from cxr_triage.accounts.keys import create_key
from cxr_triage.accounts.principal import Role
from cxr_triage.database import open_database
from cxr_triage.service import create_app
from cxr_triage.settings import PREFIX, Settings
from cxr_triage.work import run_worker
from tests.doubles import ScriptedTriage
from tests.jobs import wait_for_jobs
from tests.servers import run_postgresql

# A developer's own settings must never point a test at real data.
for name in [name for name in os.environ if name.upper().startswith(PREFIX)]:
    del os.environ[name]


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker("every_database")
    if marked and "database_url" in metafunc.fixturenames:
        metafunc.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture(scope="session")
def postgresql():
    with run_postgresql() as url:
        yield url


@pytest.fixture
def database_url(request):
    if getattr(request, "param", "sqlite") == "sqlite":
        return None
    server = request.getfixturevalue("postgresql")
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@pytest.fixture
def settings(tmp_path, database_url):
    return Settings(
        data_dir=tmp_path / "data", database_url=database_url, serve_runs_jobs=False, blind_share=0
    )


@pytest.fixture
def database(settings):
    with closing(open_database(settings)) as database:
        yield database


@pytest.fixture
def triage():
    return ScriptedTriage()


@pytest.fixture
def app(settings, triage):
    app = create_app(settings, triage)
    with closing(app.state.record):
        yield app


@pytest.fixture
def record(app):
    return app.state.record


@pytest.fixture
def finish_work(record):
    """`finish_work()` runs a real worker until no job is left; see `wait_for_jobs` for options."""

    def finish(**options):
        with run_worker(record):
            wait_for_jobs(record.database, **options)

    return finish


@pytest.fixture
def key_for(app):
    """`key_for("radiologist")` gives the headers of a key with that role, the same each time."""

    @cache
    def headers(role, name=None):
        with app.state.database.writing() as session:
            key = create_key(session, name or role, Role(role), actor="test")
        return {"Authorization": f"Bearer {key}"}

    return headers


@pytest.fixture
def anonymous(app):
    with TestClient(app) as client:
        yield client


@pytest.fixture
def client(anonymous, key_for):
    """The same client, with an admin's key."""
    anonymous.headers.update(key_for("admin"))
    return anonymous


@pytest.fixture
def command(settings, monkeypatch):
    """`command("backup", path)` runs the command line on the test's record, or on `settings=`."""
    from typer.testing import CliRunner

    from cxr_triage.cli import build_cli

    def run(*arguments, settings=settings, input=None):
        url = settings.database_url
        monkeypatch.setenv(f"{PREFIX}DATA_DIR", str(settings.data_dir))
        monkeypatch.setenv(f"{PREFIX}DATABASE_URL", url.get_secret_value() if url else "")
        monkeypatch.setenv(f"{PREFIX}IMAGE_STORE_URL", settings.image_store_url or "")
        cli = build_cli([arguments[0]])
        return CliRunner().invoke(cli, list(map(str, arguments)), input, catch_exceptions=False)

    return run
