"""A study: the cases that share a Study Instance UID and a patient.

It is worked out when asked for, so it needs no timer and is right whenever an image arrives.
Whoever shows one must add the audit events.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from cxr_triage.cases.conflicts import same_patient
from cxr_triage.cases.reviews import standing_reviews
from cxr_triage.cases.tables import Case, Review

# Most chest studies hold one of these beside the frontal view. Were they to speak for the study,
# every such study would be a referral, whatever its frontal view shows.
COMPANION_REASONS = {"lateral_view", "for_processing"}
LABELS_BY_URGENCY = ("normal", "unreadable", "other", "pneumonia", "covid19")
_REPORT_NO_ABNORMALITY = ("normal", "unreadable")


class Verdict(NamedTuple):
    """The review that speaks for a study, and its image."""

    case: Case
    review: Review
    # False while a reading that could make it more urgent is awaited.
    final: bool
    # Another reader gave the same image a less urgent label.
    disputed: bool


@dataclass(frozen=True, slots=True)
class Study:
    cases: list[Case]  # Oldest first.

    @property
    def leading(self) -> Case:
        """The case whose result is the study's: the most urgent, and of equals the oldest.

        An image that was moved to another accession number gives way to its latest copy.
        """
        latest = {case.sop_instance_uid: case.accession_number for case in self.cases}
        return max(
            self.cases,
            key=lambda case: (_rank(case), case.accession_number == latest[case.sop_instance_uid]),
        )

    @property
    def unjudged(self) -> list[Case]:
        """The images that the model did not read, and of which the study's result says nothing."""
        return [case for case in self.cases if case.leaning is None]

    @property
    def unread_laterals(self) -> list[Case]:
        """Until they are read, no verdict of `normal` or `unreadable` is final."""
        return [case for case in self.cases if not case.reviews and _awaits_reading(case)]

    @property
    def verdict(self) -> Verdict | None:
        """None while the model's result for an unread image is the study's."""
        label = self._choose_label()
        if label is None:
            return None
        case = Study([case for case in self.cases if label in _list_labels(case)]).leading
        review = next(each for each in reversed(standing_reviews(case)) if each.label == label)
        could_overturn = self.cases if label in _REPORT_NO_ABNORMALITY else [case]
        final = not any(map(_awaits_reading, could_overturn))
        return Verdict(case, review, final, disputed=len(_list_labels(case)) > 1)

    def _choose_label(self) -> str | None:
        """An abnormality on any image counts. Only the frontal views can clear a study."""
        label = _find_most_urgent(self.cases)
        if label not in _REPORT_NO_ABNORMALITY:
            return label
        frontal = [case for case in self.cases if not is_companion(case)] or self.cases
        usable = [case for case in frontal if _list_labels(case) != {"unreadable"}]
        if not usable:
            return "unreadable"
        if any(not case.reviews and case.label != "normal" for case in usable):
            return None
        # What the model could not judge may be a hand, or a scanned request form.
        return _find_most_urgent([case for case in usable if case.leaning] or usable)


def find_study(session: Session, case: Case) -> Study:
    """The study of a case. One that names no study, such as a PNG, is a study by itself."""
    if case.study_instance_uid is None:
        return Study([case])
    # A faulty device can give every study one UID: another patient's images never join.
    candidates = session.scalars(
        select(Case)
        .filter_by(study_instance_uid=case.study_instance_uid, patient_id=case.patient_id)
        .order_by(Case.received_at, Case.id)
    )
    return Study([other for other in candidates if same_patient(case, cast(Any, other))])


def is_companion(case: Case) -> bool:
    return not _list_reasons(case).isdisjoint(COMPANION_REASONS)


def _list_reasons(case: Case) -> set[str]:
    return {reason["code"] for reason in case.reasons}


def _list_labels(case: Case) -> set[str]:
    return {review.label for review in standing_reviews(case)}


def _find_most_urgent(cases: list[Case]) -> str | None:
    labels = (label for case in cases for label in _list_labels(case))
    return max(labels, key=LABELS_BY_URGENCY.index, default=None)


def _awaits_reading(case: Case) -> bool:
    """A lateral view can show what the frontal one hides. A raw copy cannot."""
    if reviews := standing_reviews(case):
        return reviews[-1].second_opinion
    return "lateral_view" in _list_reasons(case)


def _rank(case: Case) -> tuple[bool, bool, bool, bool, int]:
    return (
        case.priority == "high",
        not is_companion(case),
        case.decision == "refer",
        case.leaning is not None,
        LABELS_BY_URGENCY.index(case.leaning or "normal"),
    )
