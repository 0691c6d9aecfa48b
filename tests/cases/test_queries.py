from itertools import product

import pytest
from sqlalchemy import select

from benchmarks.synthetic_store import fill_store
from cxr_triage.cases.queries import list_cases
from cxr_triage.cases.schemas import CaseQuery
from cxr_triage.cases.tables import Case
from tests.steps import counting_steps

CHOICES = {
    "decision": (None, "predict", "refer"),
    "label": (None, "normal"),
    "priority": (None, "high", "routine"),
    "door": (None, "api"),
}
FILTERS = [
    {name: value for name, value in zip(CHOICES, values, strict=True) if value}
    for values in product(*CHOICES.values())
]


@pytest.mark.every_database
def test_pages_hold_what_plain_filtering_gives(record):
    fill_store(record.database, 120)
    with record.database.reading() as session:
        cases = session.scalars(select(Case).order_by(Case.received_at.desc())).all()
        window = {"since": cases[109].received_at, "until": cases[9].received_at}
        for asked in FILTERS:
            found, cursor = list_cases(session, CaseQuery(**asked, **window, limit=20))
            while cursor:
                page, cursor = list_cases(session, CaseQuery(**asked, **window, cursor=cursor))
                found += page
            matches = [c for c in cases[10:110] if asked.items() <= vars(c).items()]
            assert found == matches, asked


def test_filters_that_nothing_matches_do_not_walk_the_store(record):
    fill_store(record.database, 1500)
    with record.database.reading() as session, counting_steps(session) as steps:
        for window in ({}, {"since": "2001-01-01T00:00Z", "until": "2099-01-01T00:00Z"}):
            for asked in ({"label": "normal"}, {"decision": "predict", "label": "normal"}):
                steps.clear()
                query = CaseQuery(**asked, **window, priority="high")
                assert list_cases(session, query) == ([], None)
                assert len(steps) < 5
