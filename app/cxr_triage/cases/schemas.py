"""Cases and reviews as the API takes and gives them."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, computed_field

from cxr_triage import NOTICE
from cxr_triage.cases.conflicts import FLAG_MESSAGES
from cxr_triage.cases.intake import Door
from cxr_triage.cases.tables import Case
from cxr_triage.triage import Label, Reason

ReviewLabel = Literal[Label, "other", "unreadable"]
FollowUp = Literal["lateral_view", "ct"]
Outcome = Literal["predict", "refer"]
Priority = Literal["high", "routine"]

# Bounded, so that moving one to UTC cannot leave the calendar.
Instant = Annotated[
    AwareDatetime,
    Field(
        ge=datetime.fromisoformat("1900-01-01T00:00Z"),
        lt=datetime.fromisoformat("3000-01-01T00:00Z"),
    ),
]


class NewReview(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: ReviewLabel
    note: str | None = Field(default=None, max_length=10_000, pattern=r"^[^\x00]*$")
    follow_up: FollowUp | None = None
    second_opinion: bool = Field(default=False, description="Asks for another reader.")
    blind: bool = Field(default=False, description="The reader had not seen the model's result.")
    amends: int | None = Field(
        default=None, ge=1, lt=2**53, description="The id of the review that this one replaces."
    )


class CaseQuery(BaseModel):
    """No filter takes patient data, which must stay out of URLs."""

    model_config = ConfigDict(extra="forbid")

    decision: Outcome | None = None
    label: Label | None = None
    priority: Priority | None = None
    door: Door | None = None
    since: Instant | None = Field(default=None, description="Received at or after this time.")
    until: Instant | None = Field(default=None, description="Received before this time.")
    limit: int = Field(default=50, ge=1, le=500)
    cursor: str | None = Field(default=None, description="`next` from the page before.")


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class ReviewView(View):
    id: int
    case_id: str
    created_at: datetime
    reviewer: str
    label: ReviewLabel
    note: str | None
    follow_up: FollowUp | None
    second_opinion: bool
    blind: bool
    amends: int | None


class ReviewList(BaseModel):
    items: list[ReviewView]


class FlagView(View):
    code: str
    other_case_id: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def message(self) -> str:
        return FLAG_MESSAGES[self.code]


class HeaderView(View):
    patient_id: str | None
    issuer_of_patient_id: str | None
    patient_name: str | None
    birth_date: date | None
    sex: str | None
    age_years: float | None
    accession_number: str | None
    study_instance_uid: str | None
    series_instance_uid: str | None
    sop_instance_uid: str | None
    sop_class_uid: str | None
    studied_at: datetime | None = Field(
        description="By the modality's clock, with no time zone.",
        json_schema_extra={"format": "date-time-local"},
    )
    modality: str | None
    body_part: str | None
    view_position: str | None
    device: str | None


class ImageView(View):
    sha256: str
    media_type: str
    rows: int = Field(validation_alias="pixel_rows")
    columns: int = Field(validation_alias="pixel_columns")


class ModelView(View):
    id: str = Field(validation_alias="model_id")


class CaseView(View):
    id: str
    source: str | None = Field(validation_alias="file_name", description="The file's name.")
    decision: Outcome
    label: Label | None = Field(description="Set only when the decision is `predict`.")
    leaning: Label | None = Field(description="Null for an image that the model cannot judge.")
    confidence: float | None
    reasons: list[Reason]
    priority: Priority
    probabilities: dict[Label, float] | None
    distances: dict[Label, float] | None
    margin: float | None
    margin_threshold: float | None
    model: ModelView
    received_at: datetime
    door: str
    sender: str
    header: HeaderView
    image: ImageView
    flags: list[FlagView]
    reviews: list[ReviewView]
    notice: str = NOTICE

    @classmethod
    def of(cls, case: Case) -> CaseView:
        """`case` must have been loaded whole; its session may have closed since."""
        return cls.model_validate({**vars(case), "model": case, "header": case, "image": case})


class CasePage(BaseModel):
    items: list[CaseView]
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")
