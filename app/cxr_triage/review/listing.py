"""What puts a case on the worklist and what takes it off, in the transaction that causes it."""

import random

from sqlalchemy import delete, insert
from sqlalchemy.orm import Session

from cxr_triage.cases.tables import Case, Flag, Review
from cxr_triage.cases.worklist import Cause, WorklistEntry, find_open_entry
from cxr_triage.database import lock
from cxr_triage.review.tables import Claim, SearchTerm
from cxr_triage.review.terms import list_terms

ABNORMAL = ("pneumonia", "covid19", "other")

_ADD_ENTRY = insert(WorklistEntry)
_ADD_TERMS = insert(SearchTerm)
_chance = random.SystemRandom()


def list_new_case(session: Session, case: Case, *, blind_share: float) -> None:
    session.connection().execute(_ADD_TERMS, list_terms(case))
    if case.decision == "refer":
        _add_entry(session, case.id, Cause.REFERRED, case, case.priority)
    elif _chance.random() < blind_share:  # Before the flags, so that the sample stays random.
        _add_entry(session, case.id, Cause.BLIND_SAMPLE, case)
    elif case.flags:
        _add_entry(session, case.id, Cause.IDENTITY_CONFLICT, case)

    for flag in sorted(case.flags, key=lambda flag: flag.other_case_id):
        lock(session, flag.other_case_id)
        theirs = session.get(Flag, (flag.other_case_id, flag.code))
        is_news = theirs is not None and theirs.other_case_id == case.id
        if is_news and not find_open_entry(session, flag.other_case_id):
            _add_entry(session, flag.other_case_id, Cause.IDENTITY_CONFLICT, case)


def settle_entry(session: Session, case: Case, review: Review) -> None:
    """End the wait that this review answers, and start the one that it asks for."""
    entry = find_open_entry(session, case.id)
    amended = next((earlier for earlier in case.reviews if earlier.id == review.amends), None)
    if entry:
        # An admin's amendment of the asker's review speaks for the asker.
        author = amended.reviewer if amended else review.reviewer
        if entry.asked_by not in (author, review.reviewer):
            entry.review_id = review.id
        elif not (amended and amended.second_opinion and not review.second_opinion):
            return  # Neither another reader's opinion, nor the withdrawal of the request.
        entry.closed_at = review.created_at
        session.flush()
    session.execute(delete(Claim).where(Claim.case_id == case.id))
    # An amendment that repeats a request does not ask for a third reader.
    if review.second_opinion and not (amended and amended.second_opinion):
        session.add(
            WorklistEntry(
                case_id=case.id,
                cause=Cause.SECOND_OPINION,
                priority="high" if review.label in ABNORMAL else case.priority,
                listed_at=review.created_at,
                asked_by=review.reviewer,
            )
        )
        session.flush()


def _add_entry(
    session: Session, case_id: str, cause: Cause, arrival: Case, priority: str = "medium"
) -> None:
    entry = {"case_id": case_id, "cause": cause.value, "priority": priority}
    session.connection().execute(_ADD_ENTRY, {**entry, "listed_at": arrival.received_at})
