from datetime import datetime

from sqlalchemy import Index, LargeBinary, PrimaryKeyConstraint
from sqlalchemy.orm import Mapped, mapped_column

from cxr_triage.cases.tables import case_reference
from cxr_triage.cases.worklist import WorklistEntry
from cxr_triage.database import Base

__all__ = ["BlindReader", "Claim", "Draft", "SearchTerm", "Thumbnail", "WorklistEntry"]


class Claim(Base):
    """A reader has this case open or, if not `opened`, has loaded it to read next."""

    __tablename__ = "claims"

    case_id: Mapped[str] = mapped_column(case_reference(), primary_key=True)
    actor: Mapped[str]
    opened: Mapped[bool]
    expires_at: Mapped[datetime]


class Draft(Base):
    """A note not yet saved. It outlasts its writer's session, and stays out of the browser."""

    __tablename__ = "drafts"

    case_id: Mapped[str] = mapped_column(case_reference(), primary_key=True)
    actor: Mapped[str] = mapped_column(primary_key=True)
    note: Mapped[str]


class BlindReader(Base):
    """A reader who has blind mode on. The service keeps it, so that it can withhold the data."""

    __tablename__ = "blind_readers"

    actor: Mapped[str] = mapped_column(primary_key=True)


class SearchTerm(Base):
    """Something that a case can be found by. Each term's cases lie in order of arrival."""

    __tablename__ = "search_terms"
    __table_args__ = (
        PrimaryKeyConstraint(
            "term", "received_at", "case_id", postgresql_include=["name", "facets"]
        ),
        Index(None, "case_id", "term"),
        {"sqlite_with_rowid": False},
    )

    term: Mapped[bytes] = mapped_column(LargeBinary)
    received_at: Mapped[datetime]
    case_id: Mapped[str] = mapped_column(case_reference())
    # With the start of a name: all of its words, and what a search may narrow it by. Thousands of
    # namesakes are then passed over inside the index, without a look at their cases.
    name: Mapped[str | None]
    facets: Mapped[str | None]


class Thumbnail(Base):
    __tablename__ = "thumbnails"

    case_id: Mapped[str] = mapped_column(case_reference(), primary_key=True)
    jpeg: Mapped[bytes] = mapped_column(LargeBinary)
