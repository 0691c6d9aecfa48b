"""Batches as the API gives them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cxr_triage import NOTICE
from cxr_triage.batches.tables import Batch
from cxr_triage.cases.schemas import Outcome, Priority
from cxr_triage.triage import Label, Reason

FileStatus = Literal["waiting", "judged", "skipped", "failed", "cancelled"]


class FileQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    status: FileStatus | None = None
    limit: int = Field(default=500, ge=0, le=5000, description="0 gives the progress alone.")
    cursor: int = Field(default=0, ge=0, lt=2**31, description="`next` from the page before.")


class Cause(BaseModel):
    code: str
    message: str


class FileView(BaseModel):
    """From `decision` on, the fields are those of the file's case, and null without one."""

    number: int
    source: str | None = Field(description="The file's name, after its zip's.")
    status: FileStatus
    error: Cause | None = None
    skipped: Cause | None = None
    case_id: str | None = None
    resend: bool = Field(default=False, description="The radiograph was already a case.")
    withheld: bool = Field(default=False, description="Kept back for a blind read; users only.")
    decision: Outcome | None = None
    label: Label | None = None
    leaning: Label | None = None
    confidence: float | None = None
    reasons: list[Reason] = []
    priority: Priority | None = None
    probabilities: dict[Label, float] | None = None
    distances: dict[Label, float] | None = None
    margin: float | None = None
    margin_threshold: float | None = None
    model: dict[Literal["id"], str] | None = None


class Progress(BaseModel):
    id: str
    status: Literal["running", "done", "cancelled"]
    created_at: datetime
    finished_at: datetime | None
    sender: str
    total: int = Field(description="The sum of the five counts that follow.")
    waiting: int
    judged: int
    skipped: int
    failed: int
    cancelled: int

    @classmethod
    def of(cls, batch: Batch) -> Progress:
        cancelled = batch.left if batch.status == "cancelled" else 0
        left = {"waiting": batch.left - cancelled, "cancelled": cancelled}
        return cls.model_validate(vars(batch) | left)


class BatchView(Progress):
    files: list[FileView]
    next: int | None = Field(description="The `cursor` of the next page; null on the last.")
    notice: str = NOTICE


class BatchList(BaseModel):
    items: list[Progress]
