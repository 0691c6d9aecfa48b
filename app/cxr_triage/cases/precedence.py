"""Lets single cases overtake bulk work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# So that bulk work still moves under a steady stream of single cases.
LONGEST_WAIT_SECONDS = 1.0


class Precedence:
    def __init__(self, bulk_threads: int) -> None:
        self._bulk_slots = threading.Semaphore(bulk_threads)
        self._thread = threading.local()
        self._changed = threading.Condition()
        self._singles = 0

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        with self._bulk_slots:
            with self._changed:
                self._changed.wait_for(lambda: not self._singles, LONGEST_WAIT_SECONDS)
            self._thread.is_bulk = True
            try:
                yield
            finally:
                self._thread.is_bulk = False

    @contextmanager
    def submitting(self) -> Iterator[None]:
        count = 0 if getattr(self._thread, "is_bulk", False) else 1
        with self._changed:
            self._singles += count
        try:
            yield
        finally:
            with self._changed:
                self._singles -= count
                if not self._singles:
                    self._changed.notify_all()
