"""Fetches, studies and skipped objects as the API takes and gives them."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from cxr_triage import NOTICE
from cxr_triage.cases.intake import Receipt
from cxr_triage.cases.schemas import CaseView, Outcome, Priority, View
from cxr_triage.cases.skipping import Skipped, SkipReason
from cxr_triage.cases.studies import Study
from cxr_triage.pacs.inbound import instances
from cxr_triage.triage import Label

UID_PATTERN = r"^[0-9][0-9.]{0,63}$"

Uid = Annotated[str, StringConstraints(strip_whitespace=True, pattern=UID_PATTERN)]
# Without the characters that make a query match several values (PS3.4 C.2.2.2).
Identifier = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^[^*?\\\x00-\x1f]{1,64}$")
]


class FetchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    archive: str | None = Field(default=None, description="Its name, if there are several.")
    study_instance_uid: Uid | None = None
    accession_number: Identifier | None = None
    patient_id: Identifier | None = Field(default=None, description="The study must be theirs.")

    @model_validator(mode="after")
    def _check_study_is_named(self) -> Self:
        if not (self.study_instance_uid or self.accession_number):
            raise ValueError("give a Study Instance UID or an accession number")
        return self


class Cause(BaseModel):
    code: str
    message: str


class FetchedInstance(BaseModel):
    sop_instance_uid: str | None
    outcome: Literal["created", "known", "skipped", "failed"]
    case: CaseView | None = None
    cause: Cause | None = Field(default=None, description="Why it was skipped, or failed.")

    @classmethod
    def of(cls, outcome: instances.Outcome) -> Self:
        uid, result = outcome.uids.sop_instance, outcome.result
        if isinstance(result, Receipt):
            case = CaseView.of(result.case)
            return cls(
                sop_instance_uid=uid, outcome="created" if result.created else "known", case=case
            )
        if isinstance(result, Skipped):
            cause = Cause(code=result.reason, message=result.message)
            return cls(sop_instance_uid=uid, outcome="skipped", cause=cause)
        cause = Cause(code=result.code, message=result.message)
        return cls(sop_instance_uid=uid, outcome="failed", cause=cause)


class FetchResult(BaseModel):
    archive: str
    items: list[FetchedInstance]


class StudyView(BaseModel):
    decision: Outcome
    label: Label | None
    leaning: Label | None
    priority: Priority
    leading_case_id: str = Field(description="The case whose result the four fields above repeat.")
    unjudged_case_ids: list[str] = Field(
        description="Images that the model did not read, such as a lateral view."
    )
    verdict: str | None = Field(description="The radiologists' verdict for the whole study.")
    final: bool = Field(description="Whether it has a verdict that awaits no further reading.")
    cases: list[CaseView] = Field(description="Oldest first.")
    notice: str = NOTICE

    @classmethod
    def of(cls, study: Study) -> Self:
        leading, verdict = CaseView.of(study.leading), study.verdict
        return cls(
            **leading.model_dump(include={"decision", "label", "leaning", "priority"}),
            leading_case_id=leading.id,
            unjudged_case_ids=[case.id for case in study.unjudged],
            verdict=verdict.review.label if verdict else None,
            final=verdict is not None and verdict.final,
            cases=[CaseView.of(case) for case in study.cases],
        )


class SkippedQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: SkipReason | None = None
    limit: int = Field(default=50, ge=1, le=500)
    cursor: int | None = Field(default=None, ge=1, lt=2**53, description="The last page's `next`.")


class SkippedView(View):
    id: int
    received_at: datetime
    door: str
    sender: str
    reason: SkipReason
    message: str
    sop_class_uid: str | None
    modality: str | None


class SkippedPage(BaseModel):
    items: list[SkippedView]
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")
