"""What the pages send. All of it goes in bodies, since proxies log URLs."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from cxr_triage.cases.intake import Door
from cxr_triage.cases.schemas import Instant, NewReview, Outcome
from cxr_triage.cases.worklist import Cause, ListPriority
from cxr_triage.triage import Label

Text = Annotated[str, Field(max_length=255, pattern=r"^[^\x00]*$")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Cursor(Body):
    """The last case that a search looked at."""

    priority: ListPriority = "high"
    at: Instant
    case_id: Text


class Search(Body):
    scope: Literal["waiting", "all"] = "waiting"
    patient: Text = ""
    accession: Text = ""
    day: Text = ""
    # The reader's own calendar day.
    today: date = Field(default_factory=date.today, ge=date(1900, 1, 2))
    since: Instant | None = None
    decision: Outcome | None = None
    label: Label | None = None
    reason: Text = ""
    cause: Cause | None = None
    door: Door | None = None
    sender: Text = ""
    cursor: Cursor | None = None
    # The digests of the rows that the page already shows. Those are not sent, or audited, again.
    known: set[Text] = Field(default=set(), max_length=5000)


class Place(Body):
    """Where a reader is in the list: the cases that they have passed over."""

    skip: set[Text] = Field(default=set(), max_length=1000)


class Holding(Place):
    draft: str | None = Field(default=None, max_length=10_000, pattern=r"^[^\x00]*$")


class Opening(Place):
    take_over: bool = False


class Verdict(Place):
    review: NewReview
    # How many reviews the case had when the reader last loaded it.
    revision: int
    advance: bool = True


class BlindMode(Body):
    on: bool
