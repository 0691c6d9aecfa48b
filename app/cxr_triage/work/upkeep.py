"""What DBOS leaves to its user: finding abandoned jobs, and forgetting finished ones."""

import time
from datetime import timedelta

import structlog
from dbos import DBOS
from sqlalchemy import delete, select

from cxr_triage.cases.record import Record
from cxr_triage.database import now
from cxr_triage.work.jobs import JOBS, LONGEST_PERIOD, periodic
from cxr_triage.work.running import Shift, check_stop
from cxr_triage.work.store import put
from cxr_triage.work.tables import Worker

KEEP_FINISHED = LONGEST_PERIOD + timedelta(hours=1)

log = structlog.get_logger()


class Upkeep:
    def __init__(self, shift: Shift, worker_id: str) -> None:
        self.shift = shift
        self.worker_id = worker_id
        self.database = shift.record.database
        self.timeout = timedelta(seconds=shift.record.settings.worker_timeout_seconds)
        self._unheld: set[str] = set()

    def beat(self) -> None:
        """Say that this worker is alive, and enqueue the periodic jobs that are due."""
        with self.database.writing() as session:
            session.merge(Worker(id=self.worker_id, seen_at=now()))
            for job in sorted(JOBS.values(), key=lambda job: job.name):
                if job.every:
                    run = f"{job.name}:{int(time.time() // job.every.total_seconds())}"
                    put(session, job.queue.name, job.name, job.name, [], once_as=run)

    def recover(self) -> None:
        """Return to their queues the jobs that DBOS has handed out and that nobody is running."""
        pending = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        with self.database.reading() as session:
            heard = select(Worker.id).where(Worker.seen_at > now() - self.timeout)
            alive = {self.worker_id, *session.scalars(heard)}
        if lost := {str(workflow.executor_id) for workflow in pending} - alive:
            log.info("jobs_recovered", count=len(DBOS.recover_workflows(sorted(lost))))
        # Our own, whose end the database failed to record. One sighting may be a job just starting.
        ours = {w.workflow_id for w in pending if w.executor_id == self.worker_id}
        unheld = ours - set(self.shift.held)
        if dropped := unheld & self._unheld:
            DBOS.resume_workflows(sorted(dropped))
        self._unheld = unheld - dropped

    def keep_up(self) -> None:
        while True:
            try:
                self.recover()
                if self.shift.stopping.wait(self.timeout.total_seconds() / 6):
                    return
                self.beat()
            except Exception:
                log.exception("upkeep_failed")
                if self.shift.stopping.wait(1):
                    return

    def sign_off(self) -> None:
        """So that the others take over what is left at once."""
        try:
            with self.database.writing() as session:
                session.execute(delete(Worker).where(Worker.id == self.worker_id))
        except Exception:
            log.exception("upkeep_failed")


@periodic("forget_finished_jobs", every=timedelta(hours=1))
def forget_finished_jobs(record: Record) -> None:
    cutoff = now() - KEEP_FINISHED
    with record.database.writing() as session:
        session.execute(delete(Worker).where(Worker.seen_at < cutoff))
    while finished := DBOS.list_workflows(
        status=["SUCCESS", "ERROR", "CANCELLED"],
        end_time=cutoff.isoformat(),
        limit=500,
        load_input=False,
        load_output=False,
    ):
        DBOS.delete_workflows([workflow.workflow_id for workflow in finished])
        check_stop()
