"""Waiting for work that runs in other threads and processes."""

from cxr_triage.work import count_jobs
from tests.servers import wait_until


def wait_for_jobs(database, *, delayed=False, until=None):
    """Until no job is waiting or running, nor, if asked, `delayed`. Or else until `until()`."""

    def none_left():
        return all(state == "delayed" and not delayed for _, state in count_jobs(database))

    wait_until(until or none_left)
