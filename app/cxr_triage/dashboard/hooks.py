"""Tallies each case and review in the transaction that adds it."""

from collections import Counter
from operator import attrgetter

from sqlalchemy.orm import Session

from cxr_triage.cases.tables import Case, Review
from cxr_triage.cases.worklist import is_drawn
from cxr_triage.dashboard.marks import CaseFacts, ReviewFacts, mark_case, mark_reviews
from cxr_triage.dashboard.tables import DriftReference
from cxr_triage.dashboard.tallies import record_change

_case_columns = attrgetter(*CaseFacts._fields)
_review_columns = attrgetter(*ReviewFacts._fields)


class Tallier:
    """Its hooks follow the worklist's, which draw the blind sample."""

    def __init__(self) -> None:
        self._deciles: dict[str, list[float]] = {}

    def add_case(self, session: Session, case: Case) -> None:
        if case.model_id not in self._deciles and (
            reference := session.get(DriftReference, case.model_id)
        ):
            self._deciles[case.model_id] = reference.deciles
        marks = mark_case(*_describe(session, case), self._deciles.get(case.model_id))
        record_change(session, case.received_at, Counter(marks))

    def add_review(self, session: Session, case: Case, _: Review) -> None:
        """Take back what the earlier reviews counted for, and count the history afresh."""
        facts, sampled = _describe(session, case)
        history = [ReviewFacts._make(_review_columns(review)) for review in case.reviews]
        change = Counter(mark_reviews(facts, sampled, history))
        change.subtract(mark_reviews(facts, sampled, history[:-1]))
        record_change(session, case.received_at, change)


def _describe(session: Session, case: Case) -> tuple[CaseFacts, bool]:
    facts = CaseFacts._make(_case_columns(case))
    return facts, case.decision == "predict" and is_drawn(session, case.id)
