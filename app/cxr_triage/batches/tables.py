from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from cxr_triage.cases.intake import Door
from cxr_triage.cases.tables import case_reference
from cxr_triage.database import Base


class Batch(Base):
    """One upload of many files. Its counts outlive the rows of erased cases."""

    __tablename__ = "batches"
    __table_args__ = (Index(None, "actor", "created_at"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[datetime]
    finished_at: Mapped[datetime | None]
    status: Mapped[str] = mapped_column(index=True)
    door: Mapped[Door] = mapped_column(Text)
    sender: Mapped[str]
    actor: Mapped[str]

    total: Mapped[int]
    judged: Mapped[int]
    skipped: Mapped[int]
    failed: Mapped[int]

    @property
    def left(self) -> int:
        return self.total - self.judged - self.skipped - self.failed

    def count(self, statuses: Iterable[str]) -> None:
        counts = Counter(statuses)
        self.judged += counts["judged"]
        self.skipped += counts["skipped"]
        self.failed += counts["failed"]


class BatchFile(Base):
    """A loose file or a zip's member: where it lies in the staged upload, and what came of it."""

    __tablename__ = "batch_files"

    batch_id: Mapped[str] = mapped_column(
        ForeignKey("batches.id", ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    name: Mapped[str | None]

    part: Mapped[int]
    start: Mapped[int] = mapped_column(BigInteger)
    length: Mapped[int] = mapped_column(BigInteger)
    deflated: Mapped[bool]
    size: Mapped[int] = mapped_column(BigInteger)
    crc32: Mapped[int | None] = mapped_column(BigInteger)
    # On a patient CD, and not among the files that its DICOMDIR lists.
    unlisted: Mapped[bool]

    status: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    case_id: Mapped[str | None] = mapped_column(case_reference(), index=True)
    resend: Mapped[bool] = mapped_column(default=False)
    # Why it was skipped, or failed.
    code: Mapped[str | None]
    message: Mapped[str | None]
