"""The one DBOS workflow, which runs a job by its name."""

import contextvars
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import structlog
from dbos import DBOS

from cxr_triage.cases.record import Record
from cxr_triage.work.jobs import JOBS, Queue
from cxr_triage.work.store import WORKFLOW, put, wake

LONGEST_RETRY_SECONDS = 300
RECORDING_SECONDS = 0.02

log = structlog.get_logger()


class Unfinished(BaseException):
    """Passes DBOS by, so the job stays pending until a worker finds that nobody is running it."""


class Shift:
    """The jobs of this process, from its worker's start to its stop."""

    current: Shift | None = None

    def __init__(self, record: Record) -> None:
        self.record = record
        self.stopping = threading.Event()
        self.held: list[str] = []
        self._changed = threading.Condition()
        self._lanes: WeakValueDictionary[tuple[str, str], threading.Semaphore]
        self._lanes = WeakValueDictionary()

    def concurrency(self, queue: Queue) -> int:
        return queue.concurrency or self.record.settings.intake_threads

    def turn(self, queue: Queue, lane: str) -> threading.Semaphore:
        with self._changed:
            fresh = threading.Semaphore(self.concurrency(queue))
            return self._lanes.setdefault((queue.name, lane), fresh)

    @contextmanager
    def holding(self, workflow_id: str) -> Iterator[None]:
        with self._changed:
            self.held.append(workflow_id)
        try:
            yield
        finally:
            with self._changed:
                self.held.remove(workflow_id)
                self._changed.notify_all()

    def end(self, timeout: float) -> None:
        self.stopping.set()
        with self._changed:
            self._changed.wait_for(lambda: not self.held, timeout)


def check_stop() -> None:
    """Leave the calling job if its worker is stopping. Another will run it again."""
    if Shift.current and Shift.current.stopping.is_set():
        raise Unfinished


@DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
def run_job(queue: str, lane: str, name: str, arguments: list[object], failures: int) -> None:
    shift = Shift.current
    if shift is None:
        raise Unfinished
    with shift.holding(str(DBOS.workflow_id)):
        # Outside the workflow's context, where DBOS would refuse to enqueue further jobs.
        contextvars.Context().run(_attempt, shift, queue, lane, name, arguments, failures)
    # DBOS looks for the next job only when it polls, and counts this one until it is recorded.
    threading.Timer(RECORDING_SECONDS, wake, [queue]).start()


def _attempt(
    shift: Shift, queue: str, lane: str, name: str, arguments: list[object], failures: int
) -> None:
    structlog.contextvars.bind_contextvars(job=name)
    # While an upgrade rolls out, this worker may not know a job that a newer one does.
    job = JOBS.get(name)
    try:
        if job is None:
            raise LookupError(name)
        with shift.turn(job.queue, lane):
            check_stop()
            job.run(shift.record, *arguments)
    except Exception:
        log.exception("job_failed", failures=failures + 1)
        if job and job.every:
            return
        delay = min(2**failures, LONGEST_RETRY_SECONDS)
        try:
            with shift.record.database.writing() as session:
                put(session, queue, lane, name, arguments, failures=failures + 1, delay=delay)
        except Exception:
            log.exception("job_not_requeued")
            raise Unfinished from None
