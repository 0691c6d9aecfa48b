"""Declaring queues and jobs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy.orm import Session

from cxr_triage.cases.record import Record
from cxr_triage.work.store import put

LONGEST_PERIOD = timedelta(days=1)
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


@dataclass(frozen=True)
class Queue:
    """Jobs start in order within a lane, and a slow lane does not hold up the others."""

    name: str
    # Jobs of one lane that a worker runs at once. None is as many as its intake has threads.
    concurrency: int | None = None
    # One job of a lane at a time among all workers, unless one was wrongly taken for lost.
    exclusive: bool = False


@dataclass(frozen=True)
class Job[*Arguments]:
    name: str
    queue: Queue
    run: Callable[[Record, *Arguments], object]
    every: timedelta | None = None

    def enqueue(
        self, session: Session, *arguments: *Arguments, delay: float = 0, lane: str = "main"
    ) -> None:
        """Run it once this transaction has committed, and `delay` seconds have passed."""
        if not all(isinstance(value, int) or _UUID.fullmatch(str(value)) for value in arguments):
            raise TypeError(f"The arguments of {self.name} must be row numbers or UUIDs.")
        put(session, self.queue.name, lane, self.name, arguments, delay=delay)


HOUSEKEEPING = Queue("housekeeping", concurrency=1)
JOBS: dict[str, Job[*tuple[object, ...]]] = {}


def job[*Arguments](
    name: str, queue: Queue, *, every: timedelta | None = None
) -> Callable[[Callable[[Record, *Arguments], object]], Job[*Arguments]]:
    def declare(run: Callable[[Record, *Arguments], object]) -> Job[*Arguments]:
        if name in JOBS:
            raise ValueError(f"There is already a job named {name}.")
        declared = Job(name, queue, run, every)
        JOBS[name] = declared
        return declared

    return declare


def periodic(name: str, *, every: timedelta) -> Callable[[Callable[[Record], object]], Job[()]]:
    """Runs once in each period in which any worker is up. After a failure it waits for the next."""
    if every > LONGEST_PERIOD:
        raise ValueError(
            "DBOS's rows, which say that a period has had its run, do not last so long."
        )
    return job(name, HOUSEKEEPING, every=every)
