"""Writes the export: `manifest.csv`, and `images/` beside it."""

import csv
import secrets
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.images import ImageStore
from cxr_triage.cases.reviewed import FAULTS, ReviewedCase, list_reviewed
from cxr_triage.cases.tables import Case
from cxr_triage.database import Database, StoreUnavailableError, lock
from cxr_triage.errors import CxrTriageError
from cxr_triage.export.deidentify import Traits, declares_lettering, deidentify
from cxr_triage.export.tables import ExportedPicture
from cxr_triage.imaging import read_radiograph
from cxr_triage.parallel import map_in_order
from cxr_triage.triage.fingerprints import fingerprint
from cxr_triage.triage.preprocessing import frame_picture

MANIFEST, IMAGES = "manifest.csv", "images"
COLUMNS = ("path", "label", *(one.name for one in fields(Traits)), "why_read", "lettering")
CASES_PER_TRANSACTION = 100
LOST = "its original is missing or damaged"
DECLARED = "its header says that text in the picture names the patient"


@dataclass
class Summary:
    labels: Counter[str] = field(default_factory=Counter)
    blanked: int = 0
    # By the cause, in words.
    left_out: Counter[str] = field(default_factory=Counter)


class _Copy(NamedTuple):
    case_id: str
    fingerprint: int
    row: dict[str, object]


def export_reviewed(
    database: Database,
    images: ImageStore,
    folder: Path,
    actor: str,
    progress: Callable[[str, int, int], None],
    *,
    keep_lettering: bool = False,
) -> Summary:
    """The folder appears whole or not at all, and only once the audit trail names each file."""
    if folder.exists():
        message = f"{folder} exists, and an export overwrites nothing. Name a new folder."
        raise CxrTriageError("export_exists", message)
    with database.reading() as session:
        reviewed = list_reviewed(session)
    summary = Summary(left_out=Counter(FAULTS[case.fault] for case in reviewed if case.fault))
    cases = [case for case in reviewed if case.fault is None]
    # Otherwise the order of the rows, and of the files' times, would be the order of arrival.
    secrets.SystemRandom().shuffle(cases)
    pseudonyms = defaultdict[str, str](lambda: _draw_name("patient"))
    traits = {case.id: Traits.of(case, pseudonyms[case.patient]) for case in cases}

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        draft = Path(scratch, "export")
        draft.mkdir(mode=0o700)
        (draft / IMAGES).mkdir()

        def copy(case: ReviewedCase) -> _Copy | str:
            return _copy(images, case, traits[case.id], draft, keep_lettering)

        copies = []
        for done, copied in enumerate(map_in_order(copy, cases), 1):
            progress("Exporting", done, len(cases))
            if isinstance(copied, str):
                summary.left_out[copied] += 1
            else:
                copies.append(copied)
        parts = batched(copies, CASES_PER_TRANSACTION, strict=False)
        rows = [row for some in parts for row in _record(database, actor, some, draft)]
        if rows:
            with (draft / MANIFEST).open("w", newline="") as file:
                writer = csv.DictWriter(file, COLUMNS)
                writer.writeheader()
                writer.writerows(rows)
            draft.rename(folder)
    summary.labels.update(str(row["label"]) for row in rows)
    summary.blanked = sum(row["lettering"] == "blanked" for row in rows)
    return summary


def _copy(
    images: ImageStore, case: ReviewedCase, traits: Traits, draft: Path, keep_lettering: bool
) -> _Copy | str:
    """Or why the case is left out."""
    try:
        original = images.get(case.sha256)
        if not keep_lettering and declares_lettering(original):
            return DECLARED
        data, is_blanked = deidentify(original, traits, keep_lettering=keep_lettering)
        framed = frame_picture(read_radiograph(data).pixels).pixels
    except StoreUnavailableError:
        raise
    except CxrTriageError:
        return LOST
    path = f"{IMAGES}/{_draw_name('image')}.dcm"
    (draft / path).write_bytes(data)
    row = {
        "path": path,
        "label": case.label,
        **asdict(traits),
        "why_read": "referred" if case.referred else "blind_sample" if case.drawn else "chosen",
        "lettering": "unchecked" if keep_lettering else "blanked" if is_blanked else "none_found",
    }
    return _Copy(case.id, fingerprint(framed), row)


def _record(
    database: Database, actor: str, copies: Sequence[_Copy], draft: Path
) -> list[dict[str, object]]:
    """The rows of the cases that were not erased meanwhile."""
    with database.writing() as session:
        lock(session, ExportedPicture.__tablename__)
        asked = select(Case.id).where(Case.id.in_(copy.case_id for copy in copies))
        kept = set(session.scalars(asked.with_for_update(read=True)))
        for case_id, picture, row in copies:
            if case_id in kept:
                session.merge(ExportedPicture(case_id=case_id, fingerprint=f"{picture:x}"))
                audit(session, actor, "case.exported", case_id, detail=str(row["path"]))
            else:
                (draft / str(row["path"])).unlink()
    return [copy.row for copy in copies if copy.case_id in kept]


def _draw_name(kind: str) -> str:
    """Random, so that no list of ids can be tried against it. The word keeps it from a number."""
    return f"{kind}-{secrets.token_hex(10)}"
