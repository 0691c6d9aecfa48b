from datetime import timedelta

import pytest

from cxr_triage.dashboard.waits import measure_waits
from tests.dashboard.support import NOW
from tests.doubles import NARROW_MARGIN


@pytest.mark.every_database
def test_a_case_passed_over_shows_whatever_the_period(hospital):
    cases = [hospital.receive("covid19", NARROW_MARGIN, at=NOW - timedelta(n)) for n in (3, 2, 0)]
    hospital.review(cases[0], "covid19")
    figures = hospital.figures(period="today")
    assert figures.longest_open_wait_minutes == {
        "high": 2 * 24 * 60,
        "medium": None,
        "routine": None,
    }


def test_percentiles_name_the_band_that_holds_them():
    waits = measure_waits(10, [0, 5, 0, 3, *[0] * 9, 2])
    assert (waits.median.over_minutes, waits.median.up_to_minutes) == (5, 10)
    assert (waits.percentile_90.over_minutes, waits.percentile_90.up_to_minutes) == (10080, None)


@pytest.mark.parametrize("read", [0, 1])
def test_a_backlog_does_not_pass_for_a_short_wait(read):
    waits = measure_waits(3, [read])
    assert (waits.unread, waits.median, waits.percentile_90) == (3 - read, None, None)
