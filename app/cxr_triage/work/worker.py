"""Starting and stopping this process's worker."""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from sqlite3 import Connection as SqliteConnection

from dbos import DBOS, DBOSConfig

from cxr_triage.cases.record import Record
from cxr_triage.database import Database
from cxr_triage.errors import CxrTriageError
from cxr_triage.work.jobs import JOBS
from cxr_triage.work.running import Shift
from cxr_triage.work.store import APPLICATION, SERIALIZER, VERSION, client_of, store_url, wake
from cxr_triage.work.upkeep import Upkeep

POLL_SECONDS = 0.5
STOP_SECONDS = 20
# Each claimed job has a thread.
MAX_CLAIMS_PER_QUEUE = 64


@contextmanager
def run_worker(record: Record) -> Iterator[None]:
    """Run jobs in background threads. DBOS allows a process one worker at a time."""
    if Shift.current:
        raise RuntimeError("This process already has a worker.")
    if os.environ.get("DBOS__CLOUD") == "true":
        message = "Unset DBOS__CLOUD: it would connect this service to DBOS's own servers."
        raise CxrTriageError("invalid_setting", message)
    shift = Shift(record)
    upkeep = Upkeep(shift, str(uuid.uuid4()))
    queues = {job.queue for job in JOBS.values()}
    client = client_of(record.database.engine.execution_options(writes=True))
    for queue in queues:
        # Twice what may run, so that the next job is claimed before the last one ends.
        claims = min(2 * shift.concurrency(queue), MAX_CLAIMS_PER_QUEUE)
        client.register_queue(
            queue.name,
            worker_concurrency=MAX_CLAIMS_PER_QUEUE,
            partition_concurrency=1 if queue.exclusive else None,
            partition_worker_concurrency=None if queue.exclusive else claims,
            polling_interval_sec=POLL_SECONDS,
            on_conflict="always_update",
        )
    upkeep.beat()

    with ExitStack() as stack:
        Shift.current = shift
        stack.callback(setattr, Shift, "current", None)
        stack.callback(upkeep.sign_off)
        stack.callback(DBOS.destroy)
        DBOS(config=_configure(record.database, upkeep.worker_id))
        DBOS.listen_queues([queue.name for queue in queues])
        DBOS.launch()
        for queue in queues:
            wake(queue.name)
        keeper = threading.Thread(target=upkeep.keep_up, name="upkeep", daemon=True)
        keeper.start()
        stack.callback(keeper.join, STOP_SECONDS)
        stack.callback(shift.end, STOP_SECONDS)
        yield


def _configure(database: Database, worker_id: str) -> DBOSConfig:
    config: DBOSConfig = {
        "name": APPLICATION,
        "application_version": VERSION,
        "executor_id": worker_id,
        "system_database_url": store_url(database),
        "sys_db_pool_size": 8,
        "serializer": SERIALIZER,
        "run_migrations": False,
        "enable_otlp": False,
        "log_level": "WARNING",
        # Jobs await no messages. A stop waits for this listener to wake.
        "use_listen_notify": False,
        "notification_listener_polling_interval_sec": 0.1,
    }
    if database.is_sqlite:
        config["db_engine_kwargs"] = {"pool_events": [(_skip_syncs, "connect")]}
    return config


def _skip_syncs(connection: SqliteConnection, _record: object) -> None:
    # These connections only claim and finish jobs. If a power cut undoes that, the job runs again.
    connection.execute("PRAGMA synchronous = NORMAL")
