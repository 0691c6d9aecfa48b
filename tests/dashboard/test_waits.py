from cxr_triage.dashboard.waits import measure_waits


def test_percentiles_name_the_band_that_holds_them():
    waits = measure_waits(12, [0, 5, 0, 3, *[0] * 9, 2])
    assert waits.unread == 2
    assert (waits.median.over_minutes, waits.median.up_to_minutes) == (5, 10)
    assert (waits.percentile_90.over_minutes, waits.percentile_90.up_to_minutes) == (10080, None)


def test_no_verdict_gives_no_percentile():
    waits = measure_waits(3, [])
    assert (waits.unread, waits.median, waits.percentile_90) == (3, None, None)
