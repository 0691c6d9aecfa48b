"""A study: the cases that share a Study Instance UID and a patient.

It is worked out when asked for, so it needs no timer and is right whenever an image arrives.
Whoever shows one must add the audit events.
"""

from dataclasses import dataclass
from typing import Any, cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from cxr_triage.cases.conflicts import same_patient
from cxr_triage.cases.reviews import standing_reviews
from cxr_triage.cases.tables import Case

# Most chest studies hold one of these beside the frontal view. Were they to speak for the study,
# every such study would be a referral, whatever its frontal view shows.
COMPANION_REASONS = {"lateral_view", "for_processing"}
LABELS_BY_URGENCY = ("normal", "unreadable", "other", "pneumonia", "covid19")


@dataclass(frozen=True, slots=True)
class Study:
    cases: list[Case]  # Oldest first.

    @property
    def leading(self) -> Case:
        """The case whose result is the study's: the most urgent, and of equals the oldest."""
        return max(self.cases, key=_rank)

    @property
    def unjudged(self) -> list[Case]:
        """The images that the model did not read, and of which the study's result says nothing."""
        return [case for case in self.cases if case.leaning is None]

    @property
    def verdict(self) -> str | None:
        """The most urgent of the radiologists' standing verdicts.

        Not `normal` while another image that is abnormal, or in doubt, still awaits one.
        """
        labels = [review.label for case in self.cases for review in standing_reviews(case)]
        verdict = max(labels, key=LABELS_BY_URGENCY.index, default=None)
        unread = (case for case in self.cases if not case.reviews and not _is_companion(case))
        if verdict == "normal" and any(case.label != "normal" for case in unread):
            return None
        return verdict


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


def _is_companion(case: Case) -> bool:
    return any(reason["code"] in COMPANION_REASONS for reason in case.reasons)


def _rank(case: Case) -> tuple[bool, bool, bool, bool, int]:
    return (
        case.priority == "high",
        not _is_companion(case),
        case.decision == "refer",
        case.leaning is not None,
        LABELS_BY_URGENCY.index(case.leaning or "normal"),
    )
