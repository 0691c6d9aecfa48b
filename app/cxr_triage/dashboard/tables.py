"""Anonymous counts. No row names a case, so erasure leaves them as they are."""

from datetime import date, datetime

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from cxr_triage.database import Base, Serial


class Tally(Base):
    """One measure's counts, for the cases received in one span of the calendar."""

    __tablename__ = "tallies"

    measure: Mapped[str] = mapped_column(primary_key=True)
    # The span's length and first day, as in `month 2025-03-01`.
    span: Mapped[str] = mapped_column(primary_key=True)
    counts: Mapped[dict[str, list[int]]] = mapped_column(JSON)


class TallyChange(Base):
    """What one transaction added, until it is folded into the tallies."""

    __tablename__ = "tally_changes"

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    # When the case was received: fine enough to tell its day in any time zone, and no finer.
    quarter_hour: Mapped[datetime]
    # Each is a measure, a key, a position and the number to add.
    marks: Mapped[list[tuple[str, str, int, int]]] = mapped_column(JSON)


class TallyState(Base):
    """One row. Whoever holds its lock may write the tallies."""

    __tablename__ = "tally_state"

    id: Mapped[int] = mapped_column(primary_key=True)
    # Whose days the tallies follow. Null until they are first filled.
    time_zone: Mapped[str | None]
    first_day: Mapped[date | None]
    recounting: Mapped[bool]
    recounts: Mapped[int]


class DriftReference(Base):
    """A bundle's own distances, for every process that tallies its cases."""

    __tablename__ = "drift_references"

    model_id: Mapped[str] = mapped_column(primary_key=True)
    deciles: Mapped[list[float]] = mapped_column(JSON)
