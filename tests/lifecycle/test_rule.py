from itertools import count

import pytest
from scipy.stats import beta

from cxr_triage.lifecycle.comparing import Comparison, read_margins
from cxr_triage.lifecycle.rule import Pair, Result, overall, weigh
from cxr_triage.lifecycle.wording import conclude
from cxr_triage.settings import Settings

MARGINS = read_margins(Settings())
CLEARED, NAMED = Result(True, "normal"), Result(True, "covid19")
DOUBTED, FLAGGED = Result(False, "normal"), Result(False, "covid19")
MISSED = "diseased_predicted_normal"

_patients = count()


def cases(number, serving, candidate, label=None, **options):
    return [Pair(next(_patients), serving, candidate, label, **options) for _ in range(number)]


def agreeing(number):
    return cases(number, NAMED, NAMED, "covid19") + cases(number, CLEARED, CLEARED, "normal")


def say(pairs):
    ids = {"serving_id": "a", "candidate_id": "b"}
    counts = {"reviewed": 0, "unread": 0, "patients": 0, "left_out": {}}
    return conclude(Comparison(**ids, **counts, differences=weigh(pairs, MARGINS)))


@pytest.mark.parametrize("misses", [0, 3])
def test_the_bound_on_a_plain_share_is_clopper_and_pearsons(misses):
    pairs = cases(200 - misses, NAMED, NAMED, "covid19") + cases(misses, NAMED, CLEARED, "covid19")
    exact = 100 * beta.ppf(0.95, misses + 1, 200 - misses)
    assert weigh(pairs, MARGINS)[MISSED].at_worst == pytest.approx(exact, rel=0.05)


def test_too_few_cases_pass_nothing_and_the_number_asked_for_is_enough():
    differences = weigh(agreeing(100), MARGINS)
    more = differences[MISSED].more_needed

    assert overall(differences) == "undecided"
    assert more == pytest.approx(2 * 299 - 200, rel=0.1)
    assert f"about {more} more reviewed cases" in say(agreeing(100))
    assert overall(weigh(agreeing(100 + (more + 1) // 2), MARGINS)) == "no_worse"


def test_without_verdicts_or_without_disease_it_says_what_is_lacking():
    for pairs in ([], cases(500, CLEARED, CLEARED), cases(500, CLEARED, CLEARED, "normal")):
        assert overall(weigh(pairs, MARGINS)) == "undecided"
        assert "at least 299 patients that are diseased" in say(pairs)


def test_unread_cases_alone_give_no_figure():
    differences = weigh(cases(50, CLEARED, CLEARED) + cases(50, FLAGGED, NAMED), MARGINS)
    assert {(one.serving, one.candidate) for one in differences.values()} == {(None, None)}


def test_each_measure_is_named_apart():
    pairs = agreeing(500) + cases(200, NAMED, Result(True, "pneumonia"), "covid19")
    assert say(pairs).endswith("worse in wrong among predicted and in accuracy of the leaning.")


def test_higher_accuracy_does_not_buy_dangerous_errors():
    gains = cases(200, FLAGGED, CLEARED, "normal")
    differences = weigh(agreeing(500) + gains + cases(12, FLAGGED, CLEARED, "covid19"), MARGINS)

    assert differences["accuracy"].finding == "better"
    assert differences[MISSED].finding == overall(differences) == "worse"


def test_clearing_other_disease_is_worse_too():
    differences = weigh(agreeing(900) + cases(25, DOUBTED, CLEARED, "other"), MARGINS)

    assert differences[MISSED].finding == "no_worse"
    assert differences["abnormal_predicted_normal"].finding == "worse"


def test_referring_everything_is_not_safe_by_default():
    pairs = cases(500, NAMED, FLAGGED, "covid19") + cases(500, CLEARED, DOUBTED, "normal")
    assert say(pairs) == "The candidate is worse in share predicted."


def test_predicting_more_without_more_errors_is_better():
    pairs = agreeing(500) + cases(100, DOUBTED, CLEARED, "normal")
    assert say(pairs).endswith("no worse on any measure, and better in share predicted.")


def test_a_patient_counts_once():
    pairs = [pair._replace(patient=pair.patient % 50) for pair in agreeing(1000)]
    assert overall(weigh(pairs, MARGINS)) == "undecided"


def test_predictions_that_nobody_read_count_against_a_candidate_that_differs():
    unread = cases(200, NAMED, CLEARED)
    assert weigh(agreeing(500) + unread, MARGINS)[MISSED].candidate == pytest.approx(100 * 2 / 7)

    # A reader who picks out a few wrong predictions says nothing of the others.
    picked = cases(5, NAMED, CLEARED, "normal", typical=False)
    assert weigh(agreeing(500) + unread + picked, MARGINS)[MISSED].candidate > 25
    drawn = cases(5, NAMED, CLEARED, "normal")
    difference = weigh(agreeing(500) + unread + drawn, MARGINS)[MISSED]
    assert (difference.candidate, difference.finding) == (0, "undecided")
