"""DBOS's tables, as any process reaches them, whether or not it does the work."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from dbos import error as dbos_error
from sqlalchemy.orm import Session

from cxr_triage.database import Database

APPLICATION = "cxr-triage"
# DBOS leaves the work of another version alone, for fear of replaying its steps in new code.
# A job has no steps, so every release is the same version and finishes what the last one left.
VERSION = "jobs"
WORKFLOW = "run_job"
SERIALIZER = DBOSPortableJSONSerializer()

# With a handler in place DBOS adds none of its own, and its lines pass through our filters.
logging.getLogger("dbos").addHandler(logging.NullHandler())


def store_url(database: Database) -> str:
    return database.url.render_as_string(hide_password=False)


def prepare_store(database: Database) -> None:
    """Create or upgrade DBOS's tables. Processes that start together take turns."""
    DBOS.migrate(store_url(database))


@lru_cache(maxsize=4)
def client_of(engine: sa.Engine) -> DBOSClient:
    return DBOSClient(
        system_database_engine=engine,
        application_name=APPLICATION,
        serializer=SERIALIZER,
        lazy=True,
        retry_connection_errors=False,
    )


def put(
    session: Session,
    queue: str,
    lane: str,
    name: str,
    arguments: Sequence[object],
    *,
    failures: int = 0,
    delay: float = 0,
    once_as: str | None = None,
) -> None:
    options: EnqueueOptions = {
        "workflow_name": WORKFLOW,
        "queue_name": queue,
        "queue_partition_key": lane,
        "app_version": VERSION,
    }
    if delay > 0:
        options["delay_seconds"] = delay
    if once_as:
        options["workflow_id"] = once_as
    client = client_of(session.get_bind().engine)
    client.enqueue_in_transaction(session, options, queue, lane, name, list(arguments), failures)
    sa.event.listen(session, "after_commit", lambda _: wake(queue), once=True)


def wake(queue: str) -> None:
    """Spare this process's worker, if it has one, the wait for its next poll."""
    with suppress(dbos_error.DBOSException):
        DBOS.wake_queue(queue)


def count_jobs(database: Database) -> dict[tuple[str, str], int]:
    """Unfinished jobs, by queue and state: `delayed`, `waiting` or `running`."""
    states = {"DELAYED": "delayed", "ENQUEUED": "waiting", "PENDING": "running"}
    queue, status = sa.column("queue_name", sa.Text), sa.column("status", sa.Text)
    table = sa.table("workflow_status", schema=None if database.is_sqlite else "dbos")
    # DBOS's own listing would load every row.
    counts = sa.select(queue, status, sa.func.count()).select_from(table).group_by(queue, status)
    with database.reading() as session:
        rows = session.execute(counts.where(status.in_(states))).all()
    return {(name, states[state]): count for name, state, count in rows}
