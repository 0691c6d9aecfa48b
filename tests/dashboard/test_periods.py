from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cxr_triage.dashboard.periods import Period, PeriodQuery, spans_of


@settings(derandomize=True, deadline=None)
@given(st.dates(date(2019, 1, 1), date(2026, 1, 1)), st.integers(0, 3000))
def test_spans_and_steps_hold_each_day_once(first, length):
    period = Period(first, first + timedelta(length))
    for parts in (list(period.cover()), list(period.split())):
        starts, ends = [part.first for part in parts], [part.last for part in parts]
        assert starts == [first, *(end + timedelta(1) for end in ends[:-1])]
        assert ends[-1] == period.last
        assert len(parts) <= 92
    assert all(span in spans_of(span.last) for span in period.cover())


@pytest.mark.parametrize(
    ("query", "today", "first", "last"),
    [
        ({"period": "7d"}, "2024-03-01", "2024-02-24", "2024-03-01"),
        ({"period": "12m"}, "2024-12-31", "2024-01-01", "2024-12-31"),
        ({"period": "12m"}, "2024-01-15", "2023-02-01", "2024-01-15"),
        ({"period": "all"}, "2024-01-15", "2020-05-06", "2024-01-15"),
        ({"first": "", "last": "2021-01-01"}, "2024-01-15", "2020-05-06", "2021-01-01"),
        ({"first": "2024-01-02", "last": "2999-01-01"}, "2024-01-15", "2024-01-02", "2024-01-15"),
    ],
)
def test_the_days_of_a_period(query, today, first, last):
    period = PeriodQuery(**query).resolve(date.fromisoformat(today), date(2020, 5, 6))
    assert tuple(map(str, period)) == (first, last)
