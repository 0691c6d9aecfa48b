"""A query's cost without a clock."""

from contextlib import contextmanager


@contextmanager
def counting_steps(session):
    """A list that grows by one for every hundred steps of SQLite's machine."""
    driver, steps = session.connection().connection.driver_connection, []
    driver.set_progress_handler(lambda: steps.append(1), 100)
    try:
        yield steps
    finally:
        driver.set_progress_handler(None, 0)
