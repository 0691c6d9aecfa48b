"""Waiting for work that runs in other threads and processes."""

import time

from cxr_triage.work import count_jobs


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition did not come true in time."
        time.sleep(0.01)
    return result


def wait_for_jobs(database, *, delayed=False, until=None):
    """Until no job is waiting or running, nor, if asked, `delayed`. Or else until `until()`."""

    def none_left():
        return all(state == "delayed" and not delayed for _, state in count_jobs(database))

    wait_until(until or none_left)
