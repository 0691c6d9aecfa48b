"""The SQL database: SQLite or PostgreSQL behind the same transactions, locks and migrations."""

import hashlib
import importlib
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection as SqliteConnection
from typing import Any, ClassVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy.orm import DeclarativeBase, Session, sessionmaker

from cxr_triage.errors import CxrTriageError
from cxr_triage.resources import resource_dir
from cxr_triage.settings import Settings

WAIT_SECONDS = 30

# SQLite numbers rows by itself only in a column declared INTEGER, which holds 64 bits there.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(sa.TypeDecorator[datetime]):
    """An instant, read back in UTC from either database. SQLite would drop its offset."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Base(DeclarativeBase):
    metadata = sa.MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: UtcDateTime,
        float: sa.Double,
        str: sa.Text,
    }


def load_all_tables() -> sa.MetaData:
    """Import each package's `tables` module."""
    for path in sorted(Path(__file__).parent.glob("*/tables.py")):
        importlib.import_module(f"cxr_triage.{path.parent.name}.tables")
    return Base.metadata


class StoreUnavailableError(CxrTriageError):
    """The database or the image store failed. The same request may succeed later."""

    status = 503


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _choose_url(settings)
        self.name = str(self.url.set(query={}))  # Without its password.
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        try:
            self.engine = sa.create_engine(
                self.url,
                connect_args={"timeout" if self.is_sqlite else "connect_timeout": WAIT_SECONDS},
                hide_parameters=True,
                pool_size=10,
                max_overflow=20,
                pool_timeout=WAIT_SECONDS,
                pool_use_lifo=True,
                pool_pre_ping=not self.is_sqlite,
            )
        except ImportError:
            message = "PostgreSQL needs the `postgres` extra: pip install '.[postgres]'"
            raise CxrTriageError("missing_extra", message) from None
        # SQLite has one writer. Threads queue here, because its own wait is a polling sleep
        # of up to 100 ms in which a newcomer can overtake.
        self._writer: AbstractContextManager[Any] = nullcontext()
        if self.is_sqlite:
            self._writer = threading.RLock()
            sa.event.listen(self.engine, "connect", _configure_sqlite)
            sa.event.listen(self.engine, "begin", _begin_sqlite)
        self._write_engine = self.engine.execution_options(writes=True)
        self._read_session = sessionmaker(self.engine)
        self._write_session = sessionmaker(self._write_engine, expire_on_commit=False)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """A session that waits for no writer and commits nothing."""
        with _reporting_outage(), self._read_session() as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """A transaction that is durable when the block ends. Keep it short; never nest it."""
        with _reporting_outage(), self._writer, self._write_session.begin() as session:
            yield session

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        """One transaction for schema changes, which one process at a time can hold."""
        with _reporting_outage():
            if not self.is_sqlite:
                with self.engine.begin() as connection:
                    _lock_postgresql(connection, "migrations")
                    yield connection
                return
            path = Path(str(self.url.database))
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The switch to WAL fails at once, without waiting, if another process is making it.
            with FileLock(f"{path}.lock", mode=0o600):
                if not path.exists():
                    path.touch(mode=0o600)  # SQLite gives its side files the same mode.
                with self._write_engine.connect() as connection:
                    connection.detach()
                    cursor = connection.connection.cursor()
                    cursor.execute("PRAGMA journal_mode = WAL")
                    # Rebuilding a table drops it, which must not cascade to its children.
                    cursor.execute("PRAGMA foreign_keys = OFF")
                    with connection.begin():
                        yield connection

    def migrate(self) -> None:
        with self.migrating() as connection:
            config = alembic_config(connection)
            known = {s.revision for s in ScriptDirectory.from_config(config).walk_revisions()}
            if unknown := set(MigrationContext.configure(connection).get_current_heads()) - known:
                raise CxrTriageError(
                    "database_too_new",
                    f"The database is at revision {', '.join(sorted(unknown))}, written by a later "
                    "release. Run that release, or restore a backup made by this one.",
                )
            command.upgrade(config, "heads")

    def empty_log(self) -> None:
        """Drop the copies of deleted rows that SQLite's write-ahead log still holds.

        Writers wait meanwhile, so this gives way to a long reader, such as a backup.
        """
        if self.is_sqlite:
            with self._writer, self.engine.connect() as connection:
                connection.detach()
                cursor = connection.connection.cursor()
                cursor.execute("PRAGMA busy_timeout = 2000")
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.engine.dispose()


def open_database(settings: Settings) -> Database:
    """Connect, and bring the schema up to date."""
    database = Database(settings)
    with naming_failure(database):
        database.migrate()
    return database


def open_existing_database(settings: Settings) -> Database:
    """For commands to which a mistyped setting must not look like an empty record."""
    database = Database(settings)
    with naming_failure(database):
        if not database.is_sqlite or Path(str(database.url.database)).exists():
            with database.reading() as session:
                if sa.inspect(session.connection()).has_table("alembic_version"):
                    return database
    database.close()
    raise CxrTriageError(
        "no_database",
        f"There is no record in {database.name}. Give this command the service's "
        "CXR_TRIAGE_DATA_DIR or CXR_TRIAGE_DATABASE_URL.",
    )


@contextmanager
def naming_failure(database: Database) -> Iterator[None]:
    """For a first connection, whose failure an operator needs the driver's own words to mend."""
    try:
        yield
    except (StoreUnavailableError, sa.exc.DatabaseError, OSError) as error:
        database.close()
        cause = error.__cause__ if isinstance(error, StoreUnavailableError) else error
        raise StoreUnavailableError(
            "database_unavailable",
            f"Cannot open the database {database.name}: "
            f"{str(getattr(cause, 'orig', cause)).splitlines()[0]}",
        ) from None


def alembic_config(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(resource_dir("migrations")).replace("%", "%%"))
    return config


def lock(session: Session, *names: str) -> None:
    """Keep other writers that ask for any of these names waiting until this transaction ends."""
    connection = session.connection()
    if connection.dialect.name == "postgresql":  # On SQLite, a writer is already alone.
        for name in sorted(names):
            _lock_postgresql(connection, name)


def _lock_postgresql(connection: sa.Connection, name: str) -> None:
    number = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
    connection.execute(sa.text("SELECT pg_advisory_xact_lock(:number)"), {"number": number})


def _choose_url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir / "cxr-triage.db"))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except sa.exc.ArgumentError, ValueError:
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise CxrTriageError(
        "invalid_setting",
        "CXR_TRIAGE_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.",
    )


def _configure_sqlite(connection: SqliteConnection, _record: object) -> None:
    connection.isolation_level = None  # The driver would begin late, and not at all for DDL.
    connection.executescript(
        """
        PRAGMA synchronous = FULL;
        PRAGMA fullfsync = ON;
        PRAGMA foreign_keys = ON;
        PRAGMA recursive_triggers = ON;  -- so that REPLACE counts as a deletion
        PRAGMA secure_delete = ON;
        """
    )


def _begin_sqlite(connection: sa.Connection) -> None:
    # A transaction that reads first cannot wait for the write lock later, so it takes it now.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")


@contextmanager
def _reporting_outage() -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.TimeoutError) as error:
        message = "The database is unreachable, busy or out of space. Try again."
        raise StoreUnavailableError("database_unavailable", message) from error
