"""The record's tables. Triggers refuse every update, and any deletion without a permit."""

import io
from datetime import date, datetime
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from cxr_triage.database import Base, Serial, now

OptionalJson = JSON(none_as_null=True)


class Grid(sa.TypeDecorator[NDArray[np.float32]]):
    """A small array, in the NPY format."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: NDArray[np.float32] | None, dialect: sa.Dialect) -> Any:
        if value is None:
            return None
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return file.getvalue()

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> Any:
        return value and np.load(io.BytesIO(value), allow_pickle=False)


def case_reference() -> ForeignKey:
    """For a row that belongs to a case, and is erased with it."""
    return ForeignKey("cases.id", ondelete="CASCADE")


class Case(Base):
    """One radiograph, and what one bundle made of it."""

    __tablename__ = "cases"
    __table_args__ = (
        Index(None, "received_at", "id"),
        Index(None, "decision", "received_at", "id"),
        Index(None, "label", "received_at", "id"),
        Index(None, "priority", "received_at", "id"),
        Index(None, "door", "received_at", "id"),
        Index(None, "priority", "door", "label", "received_at", "id"),
        Index(None, "patient_id", "received_at"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    received_at: Mapped[datetime]
    door: Mapped[str]
    sender: Mapped[str]
    file_name: Mapped[str | None]

    sha256: Mapped[str]
    # Of the picture as `imaging` shows it, whatever the file's header and encoding.
    picture_sha256: Mapped[str] = mapped_column(index=True)
    media_type: Mapped[str]
    pixel_rows: Mapped[int]
    pixel_columns: Mapped[int]

    patient_id: Mapped[str | None]
    issuer_of_patient_id: Mapped[str | None]
    patient_name: Mapped[str | None]
    birth_date: Mapped[date | None]
    sex: Mapped[str | None]
    age_years: Mapped[float | None]
    accession_number: Mapped[str | None] = mapped_column(index=True)
    study_instance_uid: Mapped[str | None] = mapped_column(index=True)
    series_instance_uid: Mapped[str | None]
    sop_instance_uid: Mapped[str | None] = mapped_column(index=True)
    sop_class_uid: Mapped[str | None]
    # By the modality's own clock: most headers name no time zone.
    studied_at: Mapped[datetime | None] = mapped_column(sa.DateTime())
    modality: Mapped[str | None]
    body_part: Mapped[str | None]
    view_position: Mapped[str | None]
    device: Mapped[str | None]

    model_id: Mapped[str]
    decision: Mapped[str]
    label: Mapped[str | None]
    leaning: Mapped[str | None]
    confidence: Mapped[float | None]
    priority: Mapped[str]
    margin: Mapped[float | None]
    margin_threshold: Mapped[float | None]
    reasons: Mapped[list[dict[str, str]]] = mapped_column(JSON)
    probabilities: Mapped[dict[str, float] | None] = mapped_column(OptionalJson)
    distances: Mapped[dict[str, float] | None] = mapped_column(OptionalJson)
    extent: Mapped[list[float]] = mapped_column(JSON)
    saliency: Mapped[NDArray[np.float32] | None] = mapped_column(Grid, deferred=True)

    flags: Mapped[list[Flag]] = relationship(
        foreign_keys="Flag.case_id", order_by="Flag.code", lazy="selectin", viewonly=True
    )
    reviews: Mapped[list[Review]] = relationship(
        order_by="Review.id", lazy="selectin", viewonly=True
    )


class Original(Base):
    """A file in the image store: the one that a case was judged on, or a resend that differs."""

    __tablename__ = "originals"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    case_id: Mapped[str] = mapped_column(case_reference(), index=True)
    size: Mapped[int]
    received_at: Mapped[datetime]


class Flag(Base):
    """A doubt about where a radiograph belongs. Both cases of a conflict get one."""

    __tablename__ = "flags"

    case_id: Mapped[str] = mapped_column(case_reference(), primary_key=True)
    code: Mapped[str] = mapped_column(primary_key=True)
    # No foreign key: the doubt stands after the other case is erased.
    other_case_id: Mapped[str]


class Review(Base):
    """A radiologist's verdict. An amendment is a new review that names the one it replaces."""

    __tablename__ = "reviews"
    __table_args__ = (
        UniqueConstraint("amends"),
        Index(None, "case_id", "id"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    case_id: Mapped[str] = mapped_column(case_reference())
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)
    reviewer: Mapped[str]
    label: Mapped[str]
    note: Mapped[str | None]
    follow_up: Mapped[str | None]
    second_opinion: Mapped[bool] = mapped_column(default=False)
    blind: Mapped[bool] = mapped_column(default=False)
    amends: Mapped[int | None] = mapped_column(Serial, ForeignKey("reviews.id"))


class DeletionPermit(Base):
    """Empty, except as seen from inside a transaction that is erasing."""

    __tablename__ = "deletion_permits"

    id: Mapped[int] = mapped_column(primary_key=True)
