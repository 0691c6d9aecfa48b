"""Deliveries and destinations as the API gives them."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, computed_field

from cxr_triage.cases.schemas import View
from cxr_triage.pacs.outbound.destinations import Name
from cxr_triage.pacs.outbound.report import Status
from cxr_triage.pacs.outbound.rules import WAIVABLE
from cxr_triage.pacs.outbound.tables import State

RowId = Annotated[int, Field(ge=1, lt=2**53)]


class DeliveryQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    state: list[State] = Field(default=[], description="Repeat it to ask for several.")
    destination: Name | None = None
    case_id: UUID | None = None
    limit: int = Field(default=50, ge=1, le=500)
    cursor: RowId | None = Field(default=None, description="`next` from the page before.")


class DeliveryView(View):
    id: int
    created_at: datetime
    destination: str
    case_id: str = Field(description="The image that speaks for the study.")
    review_id: int | None
    report_id: str = Field(description="The same in every version of a study's report.")
    message_id: str = Field(description="The same in every attempt.")
    version: int
    status: Status
    state: State
    attempts: int
    due_at: datetime = Field(description="While it waits, it is not tried before this.")
    sent_at: datetime | None
    code: str | None = Field(description="Why it has not been sent.")
    message: str | None
    answer: str | None = Field(description="The peer's own words on the last attempt.")

    @computed_field(description="Whether an admin can have it sent anyway.")  # type: ignore[prop-decorator]
    @property
    def releasable(self) -> bool:
        return self.code in WAIVABLE


class DeliveryPage(BaseModel):
    items: list[DeliveryView]
    next: int | None = Field(description="The `cursor` of the next page; null on the last.")


class OutageView(View):
    down_since: datetime
    retry_at: datetime | None = Field(description="Null if it is being tried now.")
    code: str
    message: str


class DestinationView(BaseModel):
    name: str
    kind: str | None = Field(description="Null if the peers file no longer names it.")
    address: str | None
    waiting: int
    failed: int
    held: int
    last_sent_at: datetime | None
    outage: OutageView | None


class DestinationList(BaseModel):
    items: list[DestinationView]


class Retried(BaseModel):
    retried: int
