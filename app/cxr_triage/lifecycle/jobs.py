"""Shadow runs and the page's comparisons, one image at a time and behind intake."""

import math
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

from cxr_triage.cases.record import Record
from cxr_triage.database import StoreUnavailableError
from cxr_triage.errors import CxrTriageError
from cxr_triage.lifecycle.comparing import compare_bundles
from cxr_triage.lifecycle.judging import Judge, Judged, Stored
from cxr_triage.lifecycle.roles import read_state, require_pair
from cxr_triage.lifecycle.serving import ServedModel
from cxr_triage.lifecycle.shadow import run_shadow
from cxr_triage.lifecycle.tables import Trial
from cxr_triage.lifecycle.trials import record_trial
from cxr_triage.work import Queue, check_stop, job, periodic

TRIALS = Queue("trials", concurrency=1)
SHADOW_PERIOD = timedelta(minutes=1)
# While this process is taking in cases, it judges one stored case in this time.
BUSY_SECONDS = 1.0


@periodic("shadow", every=SHADOW_PERIOD)
def shadow(record: Record) -> None:
    if isinstance(model := record.intake.triage, ServedModel):
        # It ends before the next begins, perhaps on another worker.
        deadline = time.monotonic() + 0.8 * SHADOW_PERIOD.total_seconds()
        run_shadow(model, partial(_map_gently, record, model, deadline))


@job("trial", TRIALS)
def run_trial(record: Record, trial_id: int) -> None:
    with record.database.reading() as session:
        trial = session.get_one(Trial, trial_id)
    model = record.intake.triage
    if trial.report or trial.error or not isinstance(model, ServedModel):
        return

    def check_wanted() -> None:
        require_pair(read_state(record.database), trial.serving_id, trial.candidate_id)

    def map_while_wanted(judge: Judge, cases: Sequence[Stored]) -> Iterator[Judged | None]:
        """At a busy site it takes hours, and the next candidate's comparison waits behind it."""
        for judged in _map_gently(record, model, math.inf, judge, cases):
            yield judged
            check_wanted()

    model.check_soon()
    try:
        check_wanted()
        # In this order, the serving bundle is the process's own and the candidate its second.
        serving = model.current
        if serving.bundle.id != trial.serving_id:
            raise CxrTriageError("models_changed", "Another bundle serves now. Compare again.")
        candidate = model.open(trial.candidate_id)
        comparison = compare_bundles(model.shelf, serving, candidate, map_while_wanted)
        record_trial(record.database, trial, comparison)
    except StoreUnavailableError:
        raise
    except CxrTriageError as error:
        with record.database.writing() as session:
            session.get_one(Trial, trial_id).error = error.message
    model.check_soon()


def _map_gently(
    record: Record,
    model: ServedModel,
    deadline: float,
    judge: Judge,
    cases: Sequence[Stored],
) -> Iterator[Judged | None]:
    for case in cases:
        time.sleep(max(0, model.last_used + BUSY_SECONDS - time.monotonic()))
        check_stop()
        if time.monotonic() > deadline:
            return
        record.intake.make_room()
        yield judge(case)
