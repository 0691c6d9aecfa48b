"""What a case and its reviews add to the tallies.

A tally holds a list of counts for each key. Keys and positions are stored: add, but never move one.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from cxr_triage.cases.schemas import ReviewLabel

# By door: a count for each of OUTCOMES.
VOLUME = "volume"
OUTCOMES = ("normal", "pneumonia", "covid19", "refer")
# Of referred cases, by reason code and by priority: one count each.
REASONS = "reasons"
REFERRALS = "referrals"
# By priority: referred cases first read within each of WAIT_MINUTES, and then those read later.
WAITS = "waits"
WAIT_MINUTES = (5, 10, 15, 30, 45, 60, 120, 240, 480, 720, 1440, 2880, 10080)
# By group and the model's class: a count for each of VERDICTS.
AGREEMENT = "agreement"
VERDICTS: tuple[ReviewLabel, ...] = ("normal", "pneumonia", "covid19", "other", "unreadable")
Group = Literal["blind_sample", "referred_blind", "referred_in_view", "other_predicted"]
GROUPS: tuple[Group, ...] = get_args(Group)
# One count, under the key DRAWN.
SAMPLE = "sample"
DRAWN = "drawn"
# For one bundle, by device: a count for each tenth of the bundle's distances, then FAULTY.
FAULTY = 10
# The gates that speak of how a device exposes or exports, and not of whom or what it imaged.
IMAGE_FAULTS = frozenset(
    {
        "badly_exposed",
        "blank",
        "for_processing",
        "inverted",
        "rotated",
        "too_small",
        "unfamiliar_picture",
    }
)


class Mark(NamedTuple):
    measure: str
    key: str
    position: int = 0


class CaseFacts(NamedTuple):
    """The columns of a case that are tallied."""

    received_at: datetime
    door: str
    sender: str
    device: str | None
    model_id: str
    decision: str
    leaning: str | None
    priority: str
    reasons: list[dict[str, str]]
    distances: dict[str, float] | None


class ReviewFacts(NamedTuple):
    created_at: datetime
    label: str
    blind: bool


def distances_measure(model_id: str) -> str:
    return f"distances {model_id}"


def agreement_key(group: str, leaning: str) -> str:
    return f"{group} {leaning}"


def mark_case(case: CaseFacts, sampled: bool, deciles: Sequence[float] | None) -> Iterator[Mark]:
    """`deciles` are those of the bundle that judged the case."""
    referred = case.decision == "refer"
    codes = {reason["code"] for reason in case.reasons}
    yield Mark(VOLUME, case.door, OUTCOMES.index("refer" if referred else case.leaning))
    if referred:
        yield Mark(REFERRALS, case.priority)
        yield from (Mark(REASONS, code) for code in codes)
    elif sampled:
        yield Mark(SAMPLE, DRAWN)
    if deciles and (case.distances or codes & IMAGE_FAULTS):
        position = bisect_left(deciles, min(case.distances.values())) if case.distances else FAULTY
        yield Mark(distances_measure(case.model_id), _name_device(case), position)


def mark_reviews(case: CaseFacts, sampled: bool, reviews: Sequence[ReviewFacts]) -> Iterator[Mark]:
    """For a case's whole history, oldest first. However long that is, the case counts once."""
    if not reviews:
        return
    referred = case.decision == "refer"
    if referred:
        minutes = (reviews[0].created_at - case.received_at).total_seconds() / 60
        yield Mark(WAITS, case.priority, bisect_left(WAIT_MINUTES, minutes))
    if case.leaning is None:
        return

    blind = [review for review in reviews if review.blind]
    group: Group
    if referred:
        group = "referred_blind" if blind else "referred_in_view"
    else:
        group = "blind_sample" if sampled and blind else "other_predicted"
    # No verdict given with the model in view displaces a blind one, not even its amendment:
    # readers amend most where the model disagreed, which would take errors out of the rate.
    verdict = (blind or reviews)[-1]
    yield Mark(AGREEMENT, agreement_key(group, case.leaning), VERDICTS.index(verdict.label))


def _name_device(case: CaseFacts) -> str:
    if case.device:
        return case.device
    # Who uploaded a picture says nothing of what made it.
    return "Unnamed, uploaded" if case.door == "upload" else f"Unnamed, from {case.sender}"
