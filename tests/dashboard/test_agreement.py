import pytest

from cxr_triage.dashboard.shares import Share
from tests.doubles import NARROW_MARGIN, NOT_A_CHEST


def counted(hospital):
    """Every cell of every group's table that is not 0."""
    return {
        (group, label, verdict): cases
        for group, agreement in hospital.figures().agreement.items()
        for label, one in agreement.classes.items()
        for verdict, cases in one.verdicts.items()
        if cases
    }


def test_only_drawn_cases_read_blind_make_the_error_rate(hospital):
    hospital.review(hospital.receive(drawn=True), "normal", blind=True)
    hospital.review(hospital.receive(drawn=True), "pneumonia")
    hospital.review(hospital.receive(), "covid19", blind=True)
    hospital.review(hospital.receive("covid19", NARROW_MARGIN), "other", blind=True)
    hospital.review(hospital.receive("covid19", NARROW_MARGIN), "covid19")
    hospital.review(hospital.receive(None, NOT_A_CHEST), "normal", blind=True)
    assert counted(hospital) == {
        ("blind_sample", "normal", "normal"): 1,
        ("other_predicted", "normal", "pneumonia"): 1,
        ("other_predicted", "normal", "covid19"): 1,
        ("referred_blind", "covid19", "other"): 1,
        ("referred_in_view", "covid19", "covid19"): 1,
    }


def test_an_amendment_with_the_model_in_view_cannot_hide_a_blind_disagreement(hospital):
    case = hospital.receive(drawn=True)
    first = hospital.review(case, "pneumonia", blind=True)
    hospital.review(case, "normal", amends=first.id)
    assert counted(hospital) == {("blind_sample", "normal", "pneumonia"): 1}
    assert hospital.figures().agreement["blind_sample"].disagreed == Share.of(1, 1)


def test_second_opinions_count_a_case_and_its_wait_once(hospital):
    case = hospital.receive("covid19", NARROW_MARGIN)
    hospital.review(case, "normal", blind=True, second_opinion=True, minutes=20)
    hospital.review(case, "pneumonia", blind=True, minutes=500)
    hospital.review(case, "covid19", minutes=900)
    assert counted(hospital) == {("referred_blind", "covid19", "pneumonia"): 1}
    bands = hospital.figures().waits["high"].bands
    assert [(band.up_to_minutes, band.cases) for band in bands if band.cases] == [(30, 1)]


def test_other_disease_disagrees_and_an_unreadable_image_is_in_no_share(hospital):
    for verdict in ("normal", "normal", "other", "covid19", "unreadable"):
        hospital.review(hospital.receive(drawn=True), verdict, blind=True)
    hospital.review(hospital.receive("covid19", drawn=True), "covid19", blind=True)
    sample = hospital.figures().agreement["blind_sample"]
    assert (sample.cases, sample.disagreed) == (6, Share.of(2, 5))
    assert sample.classes["normal"].confirmed == Share.of(2, 4)
    assert sample.classes["covid19"].found == Share.of(1, 2)
    assert sample.classes["pneumonia"].confirmed.value is None


@pytest.mark.parametrize(("count", "total"), [(0, 1), (0, 20), (1, 29), (81, 263), (7, 7)])
def test_intervals_are_scipys(count, total):
    from scipy.stats import binomtest

    share = Share.of(count, total)
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert (share.low, share.high) == pytest.approx(tuple(expected))
