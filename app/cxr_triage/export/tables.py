from sqlalchemy.orm import Mapped, mapped_column

from cxr_triage.cases.tables import case_reference
from cxr_triage.database import Base


class ExportedPicture(Base):
    """So that a bundle trained on an altered copy is known to have seen the case."""

    __tablename__ = "exported_pictures"

    case_id: Mapped[str] = mapped_column(case_reference(), primary_key=True)
    # The copy's, in hexadecimal.
    fingerprint: Mapped[str] = mapped_column(primary_key=True)
