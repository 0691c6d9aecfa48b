import numpy as np
import pytest

from cxr_triage.evaluation.intervals import Share, measure_shares


def share(hits, patients):
    hits = np.asarray(hits, bool)
    return measure_shares({"x": (hits, np.ones_like(hits))}, patients)["x"]


def test_independent_patients_give_the_binomial_interval():
    result = share(np.arange(400) < 200, np.arange(400))
    assert result.value == 0.5
    assert (result.low, result.high) == pytest.approx((0.451, 0.549), abs=0.008)


def test_copies_of_a_patient_do_not_narrow_the_interval():
    hits = np.arange(40) < 10
    once, repeated = share(hits, np.arange(40)), share(hits.repeat(10), np.arange(40).repeat(10))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high), abs=0.01)


def test_no_error_in_a_few_patients_leaves_room_for_some():
    result = share([False] * 60, np.arange(20).repeat(3))
    assert (result.low, result.high) == pytest.approx((0, 1 - 0.025 ** (1 / 20)))


def test_one_rare_error_has_the_exact_binomial_interval():
    none, one = (share(np.arange(600) < count, np.arange(600)) for count in (0, 1))
    assert one.high == pytest.approx(0.00925, rel=0.1)
    assert one.high > none.high
    assert one.low > 0


def test_nothing_to_count_has_no_value():
    assert share([], []) == Share(0, 0)
    nobody = np.zeros(3, bool)
    assert measure_shares({"x": (nobody, nobody)}, [0, 1, 2])["x"].value is None
