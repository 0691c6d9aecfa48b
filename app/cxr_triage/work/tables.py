from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from cxr_triage.database import Base


class Worker(Base):
    """A process that runs jobs. Its id is its executor id in DBOS."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime]
