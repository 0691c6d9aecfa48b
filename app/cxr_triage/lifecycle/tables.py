from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from cxr_triage.cases.tables import OptionalJson, case_reference
from cxr_triage.database import Base, Serial, now


class StoredBundle(Base):
    """A bundle whose files are in the image store, under `bundles/ID/`."""

    __tablename__ = "bundles"

    id: Mapped[str] = mapped_column(primary_key=True)
    added_at: Mapped[datetime] = mapped_column(default=now)
    added_by: Mapped[str]
    parent_id: Mapped[str | None]
    # Each file's SHA-256, by its name.
    files: Mapped[dict[str, str]] = mapped_column(JSON)


class ModelState(Base):
    """One row, which every process follows. Whoever holds its lock may change it."""

    __tablename__ = "model_state"

    id: Mapped[int] = mapped_column(primary_key=True)
    # Oldest first: the last serves, and a rollback drops it.
    served: Mapped[list[str]] = mapped_column(JSON)
    # What CXR_TRIAGE_BUNDLE last named, so that a restart undoes no promotion or rollback.
    setting_id: Mapped[str | None]
    candidate_id: Mapped[str | None]
    candidate_since: Mapped[datetime | None]
    # The candidate has judged every case from `candidate_since` to this time.
    shadowed_until: Mapped[datetime | None]

    @property
    def serving_id(self) -> str | None:
        return self.served[-1] if self.served else None

    @property
    def previous_id(self) -> str | None:
        return self.served[-2] if self.served[1:] else None


class Judgement(Base):
    """What a bundle made of a case, in shadow or for a comparison. No reader ever sees it."""

    __tablename__ = "judgements"

    case_id: Mapped[str] = mapped_column(case_reference(), primary_key=True)
    # No foreign key: a bundle can be compared before it is stored.
    bundle_id: Mapped[str] = mapped_column(primary_key=True)
    predicted: Mapped[bool]
    leaning: Mapped[str | None]
    # The picture's, in hexadecimal.
    fingerprint: Mapped[str]


class Trial(Base):
    """A comparison of a candidate with the serving bundle. It holds counts, and names no case."""

    __tablename__ = "trials"

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    asked_at: Mapped[datetime] = mapped_column(default=now)
    asked_by: Mapped[str]
    serving_id: Mapped[str]
    candidate_id: Mapped[str]
    # Whether a candidate that proves no worse is to serve.
    promotes: Mapped[bool]
    # Both are null while it runs.
    report: Mapped[dict[str, Any] | None] = mapped_column(OptionalJson)
    error: Mapped[str | None]
