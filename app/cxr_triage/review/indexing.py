"""Search terms for the cases that were stored without them."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import exists, insert, select

from cxr_triage.cases.record import Record
from cxr_triage.cases.tables import Case
from cxr_triage.database import lock
from cxr_triage.review.tables import SearchTerm
from cxr_triage.review.terms import list_terms


@contextmanager
def index_stored_cases(record: Record) -> Iterator[None]:
    """At a server's start. To spell the terms anew, a migration need only empty their table."""
    lacks_terms = ~exists().where(SearchTerm.case_id == Case.id)
    oldest = select(lacks_terms).select_from(Case).order_by(Case.received_at).limit(1)
    with record.database.writing() as session:
        lock(session, "search_terms")
        if session.scalar(oldest):  # One transaction fills them all, so it speaks for the rest.
            cases = select(Case.__table__).where(lacks_terms).execution_options(yield_per=2000)
            for some in session.execute(cases).partitions():
                terms = [row for case in some for row in list_terms(case)]
                session.connection().execute(insert(SearchTerm), terms)
    yield
