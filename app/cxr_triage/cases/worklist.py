"""Why and when each case waited for a reader. `review` keeps this table; others may read it."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from sqlalchemy import Index, func, select, text
from sqlalchemy.orm import Mapped, Session, mapped_column

from cxr_triage.cases.tables import case_reference
from cxr_triage.database import Base, Serial

_OPEN: dict[str, Any] = dict.fromkeys(
    ("sqlite_where", "postgresql_where"), text("closed_at IS NULL")
)


# They sort by name. `medium` is for every case whose result is hidden, whatever that result is.
ListPriority = Literal["high", "medium", "routine"]


class Cause(StrEnum):
    REFERRED = "referred"
    # Drawn at random from the predicted cases. Those whose review is `blind` give the error rate.
    BLIND_SAMPLE = "blind_sample"
    SECOND_OPINION = "second_opinion"
    IDENTITY_CONFLICT = "identity_conflict"
    # A prediction that is not sent, since its study already has a final report.
    AFTER_FINAL = "after_final"
    # `denoise` doubts its verdict.
    SECOND_READ = "second_read"


class WorklistEntry(Base):
    """One wait, from `listed_at` to `closed_at`. A case has at most one that is still open."""

    __tablename__ = "worklist_entries"
    __table_args__ = (
        Index("ix_worklist_entries_open_case", "case_id", unique=True, **_OPEN),
        Index("ix_worklist_entries_by_priority", "priority", "listed_at", "case_id", **_OPEN),
        Index("ix_worklist_entries_by_wait", "listed_at", "case_id", **_OPEN),
        Index("ix_worklist_entries_by_cause", "cause", "case_id", **_OPEN),
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    case_id: Mapped[str] = mapped_column(case_reference(), index=True)
    cause: Mapped[str]
    priority: Mapped[str]
    listed_at: Mapped[datetime]
    # For a second opinion: who asked, and so cannot give it. For a second read: who read first.
    asked_by: Mapped[str | None]
    closed_at: Mapped[datetime | None]
    # The review that ended the wait; None if it is open, or a request was withdrawn.
    review_id: Mapped[int | None] = mapped_column(Serial)


IS_OPEN = WorklistEntry.closed_at.is_(None)


def find_open_entry(session: Session, case_id: str) -> WorklistEntry | None:
    return session.scalar(select(WorklistEntry).where(WorklistEntry.case_id == case_id, IS_OPEN))


def is_drawn(session: Session, case_id: str) -> bool:
    """Whether the case is in the blind sample. That never changes once it is stored."""
    entry = WorklistEntry
    drawn = select(entry.id).where(entry.case_id == case_id, entry.cause == Cause.BLIND_SAMPLE)
    return session.scalar(drawn) is not None


def count_waiting(session: Session) -> dict[str, tuple[int, datetime]]:
    """For each priority at which cases wait: how many, and since when the oldest has."""
    entry = WorklistEntry
    totals = select(entry.priority, func.count(), func.min(entry.listed_at)).where(IS_OPEN)
    rows = session.execute(totals.group_by(entry.priority))
    return {priority: (count, oldest) for priority, count, oldest in rows}
