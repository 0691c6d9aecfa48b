"""The candidate on live cases, after their answers have gone."""

from collections import Counter
from datetime import timedelta

from sqlalchemy import and_, exists, select, update
from sqlalchemy.orm import Session

from cxr_triage.cases.tables import Case
from cxr_triage.cases.worklist import IS_OPEN, WorklistEntry
from cxr_triage.database import now
from cxr_triage.lifecycle.judging import Mapper, judge_cases
from cxr_triage.lifecycle.roles import read_state
from cxr_triage.lifecycle.serving import ServedModel
from cxr_triage.lifecycle.tables import Judgement, ModelState
from cxr_triage.review.blindness import BLIND_CAUSES
from cxr_triage.triage import CLASSES

CASES_PER_RUN = 2000
CASES_SHOWN = 5000
# A case gets its time before it commits, and by another machine's clock.
LATEST_COMMIT = timedelta(minutes=5)
OUTCOMES = (*CLASSES, "referred", "turned_away")

# Cases by the outcome that they were given, and the candidate's.
Shadowed = Counter[tuple[str, str]]


def run_shadow(model: ServedModel, mapper: Mapper) -> None:
    """Judge the cases that the candidate has not, oldest first. `mapper` may stop early."""
    database = model.shelf.database
    state, started = read_state(database), now()
    if state.candidate_id is None or state.shadowed_until is None:
        return
    judged = select(Judgement).filter_by(bundle_id=state.candidate_id, case_id=Case.id).exists()
    waiting = (
        select(Case.id, Case.sha256, Case.received_at)
        .where(Case.received_at >= state.shadowed_until, ~judged)
        .order_by(Case.received_at)
    )
    with database.reading() as session:
        cases = session.execute(waiting.limit(CASES_PER_RUN)).all()
    if not cases:
        return
    originals = [(case.id, case.sha256) for case in cases]
    done = judge_cases(model.shelf, model.open(state.candidate_id), originals, mapper)
    # Past a case whose original is lost, as soon as a later one is done.
    reached = max((case.received_at for case in cases if case.id in done), default=None)
    if reached and (until := min(reached, started - LATEST_COMMIT)) > state.shadowed_until:
        same = update(ModelState).filter_by(candidate_since=state.candidate_since)
        with database.writing() as session:
            session.execute(same.values(shadowed_until=until))


def count_shadowed(session: Session, state: ModelState) -> tuple[Shadowed, int]:
    """Of the latest cases since the candidate was added: those it has judged, and how many wait.

    One that awaits a blind read has no part, since a count that changes by one shows its result.
    """
    counts, waiting = Shadowed(), 0
    if state.candidate_since is None:
        return counts, waiting
    own = and_(Judgement.case_id == Case.id, Judgement.bundle_id == state.candidate_id)
    entry = WorklistEntry
    hidden = exists().where(entry.case_id == Case.id, IS_OPEN, entry.cause.in_(BLIND_CAUSES))
    latest = (
        select(Case.decision == "predict", Case.leaning, Judgement.predicted, Judgement.leaning)
        .outerjoin_from(Case, Judgement, own)
        .where(Case.received_at >= state.candidate_since, ~hidden)
        .order_by(Case.received_at.desc())
    )
    for was_predicted, own_leaning, predicted, leaning in session.execute(
        latest.limit(CASES_SHOWN)
    ):
        if predicted is None:
            waiting += 1
        else:
            counts[_name(was_predicted, own_leaning), _name(predicted, leaning)] += 1
    return counts, waiting


def _name(predicted: bool, leaning: str | None) -> str:
    return "turned_away" if leaning is None else leaning if predicted else "referred"
