"""A database as it stood at one instant, saved and loaded by its own engine's tools."""

import os
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from cxr_triage.cases.images import sync
from cxr_triage.database import Database
from cxr_triage.errors import CxrTriageError

DUMP_NAMES = {"sqlite": "database.sqlite3", "postgresql": "database.pgdump"}


@contextmanager
def open_snapshot(database: Database) -> Iterator[sa.Connection]:
    """A connection that sees no later commit, and holds up no writer."""
    options = {} if database.is_sqlite else {"isolation_level": "REPEATABLE READ"}
    with database.reading() as session:
        connection = session.connection(execution_options=options)
        connection.execute(sa.text("SELECT * FROM alembic_version")).all()  # Fixes the instant.
        yield connection


def dump_snapshot(database: Database, snapshot: sa.Connection, path: Path) -> None:
    """Write all that the snapshot sees, the queue's tables too, and read it back."""
    path.touch(mode=0o600)
    if database.is_sqlite:
        source = snapshot.connection.driver_connection
        assert isinstance(source, sqlite3.Connection)
        _copy_sqlite(source, path)
    else:
        name = snapshot.scalar(sa.text("SELECT pg_export_snapshot()"))
        _run(database, "pg_dump", "--format=custom", f"--snapshot={name}", f"--file={path}")
        _run(None, "pg_restore", f"--file={os.devnull}", str(path))
    sync(path)


def check_vacant(database: Database) -> None:
    if database.is_sqlite:
        # SQLite would replay a log left by an earlier database into the restored one.
        occupied = any(Path(f"{database.url.database}{end}").exists() for end in ("", "-wal"))
    else:
        tables = sa.text("SELECT count(*) FROM pg_tables WHERE schemaname IN (:own, 'dbos')")
        with database.reading() as session:
            own = session.scalar(sa.text("SELECT current_schema()"))
            occupied = bool(session.scalar(tables, {"own": own}))
    if occupied:
        raise CxrTriageError(
            "database_exists",
            f"{database.name} already holds data, and a restore overwrites nothing. Name a new "
            "CXR_TRIAGE_DATA_DIR, or an empty database in CXR_TRIAGE_DATABASE_URL.",
        )


def load_dump(database: Database, dump: Path) -> None:
    """Fill a vacant database, wholly or not at all."""
    if not database.is_sqlite:
        portable = ("--no-owner", "--no-privileges", "--no-comments", "--no-tablespaces")
        _run(database, "pg_restore", "--single-transaction", *portable, str(dump))
        return
    path = Path(str(database.url.database))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.restoring")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(f"{dump.resolve().as_uri()}?immutable=1", uri=True)) as source:
            _copy_sqlite(source, draft)
        path.hardlink_to(draft)  # Unlike a rename, fails if a service has started meanwhile.
    finally:
        draft.unlink()
    sync(path.parent)


def _copy_sqlite(source: sqlite3.Connection, path: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as copy:
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # One file, with no log beside it.
            (verdict,) = copy.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        raise CxrTriageError("copy_failed", f"Cannot copy the database: {error}.") from None
    if verdict != "ok":
        raise CxrTriageError("database_damaged", f"The database is damaged: {verdict}")


def _run(database: Database | None, program: str, *arguments: str) -> None:
    environment = dict(os.environ)
    if database:
        # Any user of the machine can read a command line, so the password goes another way.
        url = database.url
        if password := url.password or url.query.get("password"):
            environment["PGPASSWORD"] = str(password)
        url = url._replace(drivername="postgresql", password=None)
        address = url.difference_update_query(["password"]).render_as_string()
        arguments = ("--no-password", f"--dbname={address.replace('+', '%20')}", *arguments)
    try:
        result = subprocess.run(
            [program, *arguments], env=environment, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        message = f"{program} is not on the PATH. Install PostgreSQL's client programs."
        raise CxrTriageError("missing_program", message) from None
    if result.returncode:
        # The later lines quote rows.
        raise CxrTriageError(
            "copy_failed", result.stderr.partition("\n")[0] or f"{program} failed."
        )
