from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import JSON, ForeignKey, Index, LargeBinary, UniqueConstraint, select
from sqlalchemy.orm import Mapped, Session, mapped_column, relationship

from cxr_triage.cases.tables import Grid, case_reference
from cxr_triage.clusters.space import Space
from cxr_triage.database import Base, Serial

# A process that holds an id must never find another row under it.
_NO_REUSE = {"sqlite_autoincrement": True}


class Latent(Base):
    """What one bundle's network read in a reviewed case. A bundle's ids commit in their order."""

    __tablename__ = "latents"
    __table_args__ = (
        UniqueConstraint("case_id", "model_id"),
        Index(None, "model_id", "id"),
        _NO_REUSE,
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    case_id: Mapped[str] = mapped_column(case_reference())
    model_id: Mapped[str]
    leaning: Mapped[str]
    features: Mapped[bytes] = mapped_column(LargeBinary)


class Grouping(Base):
    """One bundle's space and groups. Latents of two bundles cannot be compared."""

    __tablename__ = "groupings"
    __table_args__ = (UniqueConstraint("model_id"), _NO_REUSE)

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    model_id: Mapped[str]
    fitted_at: Mapped[datetime]
    # Every case that was reviewed before this has had its latent worked out.
    read_until: Mapped[datetime]
    mean: Mapped[NDArray[np.float32]] = mapped_column(Grid)
    axes: Mapped[NDArray[np.float32]] = mapped_column(Grid)

    groups: Mapped[list[Group]] = relationship(order_by="Group.id", lazy="selectin")

    @property
    def space(self) -> Space:
        return Space(self.mean, self.axes)


class Group(Base):
    __tablename__ = "latent_groups"
    __table_args__ = (_NO_REUSE,)

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    grouping_id: Mapped[int] = mapped_column(
        Serial, ForeignKey("groupings.id", ondelete="CASCADE"), index=True
    )
    leaning: Mapped[str]
    # From 1, within its leaning.
    number: Mapped[int]
    centroid: Mapped[NDArray[np.float32]] = mapped_column(Grid)
    # How many of the cases that it was fitted on had each verdict.
    verdicts: Mapped[dict[str, int]] = mapped_column(JSON)
    name: Mapped[str | None]
    named_by: Mapped[str | None]


class Exemplar(Base):
    """One of the cases nearest to a group's centroid, each of another patient."""

    __tablename__ = "exemplars"

    group_id: Mapped[int] = mapped_column(
        Serial, ForeignKey("latent_groups.id", ondelete="CASCADE"), primary_key=True
    )
    rank: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[str] = mapped_column(case_reference(), index=True)


def find_grouping(session: Session, model_id: str | None) -> Grouping | None:
    return session.scalar(select(Grouping).filter_by(model_id=model_id))
