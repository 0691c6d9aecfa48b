"""Deliveries hold no patient data but a peer's last answer, and are erased with their case."""

from datetime import datetime
from typing import Literal

from sqlalchemy import JSON, ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from cxr_triage.cases.tables import case_reference
from cxr_triage.database import Base, Serial
from cxr_triage.pacs.outbound.report import Status

State = Literal["waiting", "sent", "failed", "held", "skipped", "superseded", "dismissed"]


class Delivery(Base):
    """One version of a study's report, on its way to one destination."""

    __tablename__ = "deliveries"
    __table_args__ = (
        Index(None, "state", "id"),
        Index(None, "destination", "state", "due_at"),
        Index(None, "destination", "state", "id"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    created_at: Mapped[datetime]
    destination: Mapped[str]
    report_id: Mapped[str] = mapped_column(index=True)
    message_id: Mapped[str]
    version: Mapped[int]
    status: Mapped[Status] = mapped_column(Text)

    # The image that speaks for the study, and the verdict on it if there is one.
    case_id: Mapped[str] = mapped_column(case_reference(), index=True)
    review_id: Mapped[int | None] = mapped_column(
        Serial, ForeignKey("reviews.id", ondelete="CASCADE"), index=True
    )
    awaits_reading: Mapped[bool]
    concealed: Mapped[bool]
    disputed: Mapped[bool]

    state: Mapped[State] = mapped_column(Text)
    # The codes of the doubts that an admin has set aside.
    waived: Mapped[list[str]] = mapped_column(JSON)
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime]
    trying_since: Mapped[datetime]
    sent_at: Mapped[datetime | None]
    may_have_arrived: Mapped[bool] = mapped_column(default=False)
    # Until then the peer may be at work on an attempt, and the next version must not overtake it.
    unsettled_until: Mapped[datetime | None]
    code: Mapped[str | None]
    message: Mapped[str | None]
    answer: Mapped[str | None]

    def move(
        self, state: State, code: str | None = None, message: str | None = None, answer: str = ""
    ) -> None:
        self.state, self.code, self.message, self.answer = state, code, message, answer or None


class Outlet(Base):
    """How a destination is doing. While it is down, one delivery tries it, however many wait."""

    __tablename__ = "outlets"

    id: Mapped[int] = mapped_column(primary_key=True)
    destination: Mapped[str] = mapped_column(unique=True)
    down_since: Mapped[datetime | None]
    retry_at: Mapped[datetime | None]
    code: Mapped[str | None]
    message: Mapped[str | None]

    def end_outage(self) -> None:
        self.down_since = self.retry_at = self.code = self.message = None
