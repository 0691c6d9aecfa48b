"""What one version of a study's report says, in the words that every format shares."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from cxr_triage import NOTICE
from cxr_triage.cases.tables import Case, Review

Status = Literal["preliminary", "final", "corrected"]

PRODUCT = "cxr-triage"
# Our own codes. SNOMED's and ICD's for these diseases would be read as diagnoses.
CODING_SCHEME = "99CXRTRIAGE"
CODE_SYSTEM = "urn:uuid:6f0f3a1c-52b7-4c5e-9d53-0c7d1b8e24a6"
FOLLOW_UPS = {"lateral_view": "Lateral view requested.", "ct": "CT requested."}


class Term(NamedTuple):
    code: str
    meaning: str


TRIAGE = Term("triage", "Chest radiograph triage")
APPEARANCE = Term("appearance", "Appearance")
PRIORITY = Term("priority", "Priority")
APPEARANCES = {
    code: Term(code, meaning)
    for code, meaning in {
        "normal": "Normal appearance",
        "pneumonia": "Appearance of pneumonia",
        "covid19": "Appearance of COVID-19",
        "other": "Other abnormal appearance",
        "unreadable": "Unreadable radiograph",
        "referred": "Referred to a radiologist",
    }.items()
}
ABNORMAL = ("pneumonia", "covid19", "other")


@dataclass(frozen=True, slots=True)
class Report:
    """All of it follows from rows that never change, so a retry says exactly the same."""

    id: uuid.UUID  # The same in every version.
    message_id: uuid.UUID
    version: int
    status: Status
    issued_at: datetime
    case: Case
    review: Review | None
    awaits_reading: bool
    # The case awaits a blind reading, which must not meet the model's result in the PACS.
    concealed: bool
    # Another reader gave the same image a less urgent verdict.
    disputed: bool
    # The messages of earlier versions that the receiver may hold.
    replaces: tuple[uuid.UUID, ...] = ()

    @property
    def shows_model(self) -> bool:
        return self.review is None and not self.concealed

    @property
    def appearance(self) -> Term:
        """A referral's leaning is never given as its result."""
        if self.review:
            return APPEARANCES[self.review.label]
        return APPEARANCES[(self.shows_model and self.case.label) or "referred"]

    @property
    def priority(self) -> str:
        if self.review:
            return "high" if self.review.label in ABNORMAL else "routine"
        # Always high when concealed: that tells nothing, and delays nobody.
        return "high" if self.concealed else self.case.priority

    @property
    def confidence(self) -> float | None:
        return self.case.confidence if self.shows_model and self.case.label else None

    @property
    def reasons(self) -> list[dict[str, str]]:
        return self.case.reasons if self.shows_model else []

    @property
    def reader(self) -> str | None:
        """The name in an actor such as `user:NAME#ID`."""
        return self.review.reviewer.partition(":")[2].rpartition("#")[0] if self.review else None

    @property
    def headline(self) -> str:
        return f"{self.status.upper()}: {self.appearance.meaning}."

    @property
    def basis(self) -> str:
        """Who says so."""
        if self.review is None:
            return "Automated triage, not yet read by a radiologist."
        if self.awaits_reading:
            return "Read by a radiologist; a second opinion, or another view's reading, is awaited."
        if self.disputed:
            return "Read by radiologists who disagree; this is the more urgent verdict."
        return "Read by a radiologist."

    def describe(self, *, free_text: bool = True) -> list[str]:
        """The sentences under the headline. `free_text` adds those that a person typed."""
        lines = [self.basis]
        if self.replaces:
            lines.append("This replaces earlier triage results for the study.")
        if self.priority == "high":
            lines.append("Priority: high.")
        if self.confidence is not None:
            share = "over 99%" if self.confidence > 0.99 else f"{self.confidence:.0%}"
            lines.append(f"Model's confidence: {share}.")
        if self.shows_model and self.case.label == "normal":
            lines.append("A lateral view, if there is one, was not judged.")
        lines += [reason["message"] for reason in self.reasons]
        if self.review and self.review.follow_up:
            lines.append(FOLLOW_UPS[self.review.follow_up])
        if self.review and free_text:
            if note := (self.review.note or "").strip():
                lines.append(f"Note: {note}")
            lines.append(f"Reader: {self.reader}")
        return lines

    @property
    def text(self) -> str:
        """The whole report. Lines end in a line feed, and no other control character is left."""
        return clean_text("\n".join([self.headline, *self.describe(), NOTICE]))


_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], " ")


def clean_text(text: str) -> str:
    """Each format forbids or gives a meaning to some control character that a note may hold."""
    return "\n".join(line.translate(_CONTROLS).rstrip() for line in text.splitlines())
