"""Durable work: jobs on DBOS queues, in the same database as the record.

    DELIVERIES = Queue("deliveries", concurrency=4)   # or exclusive=True

    @job("deliver", DELIVERIES)
    def deliver(record: Record, delivery_id: int) -> None: ...

    deliver.enqueue(session, 7)                       # commits, or not, with the session
    deliver.enqueue(session, 7, delay=30, lane="ris")

    @periodic("retention", every=timedelta(hours=1))
    def apply_retention(record: Record) -> None: ...

Declare them in a module that the package's `feature.py` imports.

- A job runs at least once, on any worker, and from its start after a crash. So it keeps its
  progress in its own tables, and does nothing when they say that it is done or erased.
- A job that raises runs again, after 1 second, then twice as long up to 5 minutes, without end.
  To give up, it records that and returns. To choose the wait, it enqueues itself with `delay`.
- A long job calls `check_stop()` between its parts, so that a worker can stop promptly.
- Arguments are row numbers and UUIDs, and results and errors are not stored. So DBOS's tables
  hold no patient data.
- A job's name and arguments are a stored format: later releases run what this one enqueued.

In tests, no work runs until the fixture `finish_work` is called.
"""

from cxr_triage.work.jobs import Job, Queue, job, periodic
from cxr_triage.work.running import check_stop
from cxr_triage.work.store import count_jobs, prepare_store
from cxr_triage.work.worker import run_worker

__all__ = [
    "Job",
    "Queue",
    "check_stop",
    "count_jobs",
    "job",
    "periodic",
    "prepare_store",
    "run_worker",
]
