import os
import subprocess
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from alembic import command

from cxr_triage.accounts.keys import list_keys
from cxr_triage.accounts.tables import ApiKey
from cxr_triage.database import alembic_config, load_all_tables, open_database
from cxr_triage.errors import CxrTriageError
from cxr_triage.settings import Settings, load_settings
from tests.servers import COMMAND, free_port

pytestmark = pytest.mark.every_database


def test_migrations_build_what_the_tables_declare(database):
    with database.migrating() as connection:
        assert set(sa.inspect(connection).get_table_names()) >= set(load_all_tables().tables)
        command.check(alembic_config(connection))


def test_processes_that_start_together_all_succeed(settings, database_url):
    environment = os.environ | {
        "CXR_TRIAGE_DATA_DIR": str(settings.data_dir),
        "CXR_TRIAGE_DATABASE_URL": database_url or "",
    }
    create = [*COMMAND, "keys", "create", "pacs", "--role", "integration"]
    processes = [subprocess.Popen(create, env=environment) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    database = open_database(settings)
    with database.reading() as session:
        assert len(list_keys(session)) == 4
    database.close()


def test_a_database_from_a_later_release_stops_the_start(settings, database):
    with database.writing() as session:
        session.execute(sa.text("INSERT INTO alembic_version VALUES ('9999')"))
    with pytest.raises(CxrTriageError, match="9999, written by a later release") as raised:
        open_database(settings)
    assert raised.value.code == "database_too_new"


def test_a_failed_migration_leaves_nothing_behind(database):
    with pytest.raises(ZeroDivisionError), database.migrating() as connection:
        connection.execute(sa.text("CREATE TABLE half_made (id INTEGER)"))
        raise ZeroDivisionError
    assert not sa.inspect(database.engine).has_table("half_made")


def test_instants_come_back_in_utc(database):
    instant = datetime.fromisoformat("2025-03-01T00:30:00.000001+05:30")
    with database.writing() as session:
        session.add(ApiKey(name="a", role="admin", sha256="0", created_at=instant))
    with database.reading() as session:
        stored = session.scalar(sa.select(ApiKey.created_at))
    assert (stored, stored.tzinfo) == (instant, UTC)


def test_sqlite_commits_are_durable(tmp_path):
    database = open_database(Settings(data_dir=tmp_path))
    with database.writing() as session:
        pragmas = ("journal_mode", "synchronous", "foreign_keys")
        assert [session.scalar(sa.text(f"PRAGMA {name}")) for name in pragmas] == ["wal", 2, 1]
    database.close()


def test_an_unreachable_database_is_named_without_its_password():
    pytest.importorskip("psycopg")
    url = f"postgres://me:secret@127.0.0.1:{free_port()}/cxr"
    with pytest.raises(CxrTriageError, match=r"Cannot open.*refused") as raised:
        open_database(Settings(database_url=url))
    assert "secret" not in raised.value.message


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "cxr-triage.db").write_text("not a database" * 100)
    with pytest.raises(CxrTriageError, match=r"cxr-triage\.db: file is not a database"):
        open_database(Settings(data_dir=tmp_path))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CXR_TRIAGE_DATABASE_URL", "mysql://localhost/cxr"),
        ("CXR_TRIAGE_DATABASE_URL", "sqlite://"),
        ("CXR_TRIAGE_DATABASE_URL", "no url"),
        ("CXR_TRIAGE_INTAKE_THREADS", "0"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(CxrTriageError, match=name):
        open_database(load_settings())
