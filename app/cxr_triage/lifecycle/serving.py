"""The model of one process, which follows the store without a restart."""

import threading
import time

import structlog

from cxr_triage.allocator import trim_heap
from cxr_triage.imaging import Radiograph
from cxr_triage.lifecycle.roles import load_serving, read_state
from cxr_triage.lifecycle.shelf import Shelf
from cxr_triage.triage import Assessment, Triage

CHECK_SECONDS = 1.0
RETRY_SECONDS = 10.0

log = structlog.get_logger()


class ServedModel:
    """A case in hand finishes with the bundle that it began with. Thread-safe."""

    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        self.last_used = float("-inf")
        self._serving = Triage(load_serving(shelf))
        self._candidate: Triage | None = None
        self._next_check = 0.0
        self._switching = threading.Lock()
        self._loading = threading.Lock()

    def assess(self, radiograph: Radiograph) -> Assessment:
        self.last_used = time.monotonic()
        return self.current.assess(radiograph)

    @property
    def current(self) -> Triage:
        """Asks the store when a case needs it, so a worker that was idle is never behind."""
        if time.monotonic() >= self._next_check:
            with self._switching:
                if time.monotonic() >= self._next_check:
                    self._follow()
        return self._serving

    def check_soon(self) -> None:
        with self._switching:
            self._next_check = 0.0

    def open(self, bundle_id: str) -> Triage:
        """The serving bundle, or one other: a process holds two networks at most."""
        with self._loading:
            if self._serving.bundle.id == bundle_id:
                return self._serving
            candidate = self._candidate
            if candidate is None or candidate.bundle.id != bundle_id:
                candidate = self._candidate = None
                trim_heap()
                candidate = self._candidate = Triage(self.shelf.load(bundle_id))
                trim_heap()
            return candidate

    def _follow(self) -> None:
        try:
            state = read_state(self.shelf.database)
            if state.served[-1] != self._serving.bundle.id:
                self._serving = self.open(state.served[-1])
                log.info("model_switched", bundle=state.serving_id)
            if (other := self._candidate) and other.bundle.id != state.candidate_id:
                self._candidate = None
            self._next_check = time.monotonic() + CHECK_SECONDS
        except Exception:  # No case is turned away for this, and each names its own bundle.
            log.exception("model_not_switched")
            self._next_check = time.monotonic() + RETRY_SECONDS
