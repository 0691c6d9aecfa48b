"""A comparison on the record, and the promotion that rests on it."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.database import Database
from cxr_triage.lifecycle.comparing import Comparison
from cxr_triage.lifecycle.roles import promote
from cxr_triage.lifecycle.tables import ModelState, Trial


def record_trial(database: Database, trial: Trial, comparison: Comparison) -> None:
    """Keep the figures, and if the trial was for that and the candidate passed, promote it."""
    with database.writing() as session:
        trial = session.merge(trial)
        trial.report = comparison.model_dump()
        detail = (
            f"{trial.candidate_id} against {trial.serving_id}: "
            f"{comparison.finding.replace('_', ' ')}, on {comparison.reviewed} reviewed cases"
        )
        audit(session, trial.asked_by, "model.compared", detail=detail)
        if trial.promotes and comparison.passed:
            promote(session, trial.serving_id, trial.candidate_id, trial.asked_by)


def find_latest_trial(session: Session, state: ModelState) -> Trial | None:
    """Of the present candidate against the present serving bundle."""
    pair = select(Trial).filter_by(serving_id=state.serving_id, candidate_id=state.candidate_id)
    return session.scalar(pair.order_by(Trial.id.desc()).limit(1))
