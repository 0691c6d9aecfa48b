"""The one way in: bytes from any door become a durable case, exactly once."""

import hashlib
import re
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import cv2
from sqlalchemy import bindparam, insert, select
from sqlalchemy.orm import Session
from sqlalchemy.orm.attributes import set_committed_value

from cxr_triage.accounts.audit import audit
from cxr_triage.allocator import HeapKeeper
from cxr_triage.cases.conflicts import (
    choose_suspects,
    filed_alike,
    find_relatives,
    flag_conflicts,
    have_same_pixels,
)
from cxr_triage.cases.images import ImageStore
from cxr_triage.cases.precedence import Precedence
from cxr_triage.cases.tables import Case, Original
from cxr_triage.database import Database, StoreUnavailableError, lock, now
from cxr_triage.errors import CxrTriageError
from cxr_triage.imaging import Header, Radiograph, read_radiograph
from cxr_triage.triage import Assessment, Decision, Reason

Door = Literal["api", "upload", "batch", "stow", "cstore", "fetch"]
CaseHook = Callable[[Session, Case], None]

# Above DICOM's longest name, and below what PostgreSQL can index.
MAX_TEXT_LENGTH = 255
# For each full-size radiograph in hand.
BYTES_PER_THREAD = 20_000_000

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CASE_OF_FILE = select(Original.case_id).where(Original.sha256 == bindparam("sha256"))
_ADD_CASE, _ADD_ORIGINAL = insert(Case), insert(Original)
_COLUMNS = Case.__table__.columns.keys()
_HEADER_COLUMNS = [name for name in Header.__slots__ if hasattr(Case, name)]


class Assessor(Protocol):
    def assess(self, radiograph: Radiograph, /) -> Assessment: ...


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a radiograph came from. `sender` is a key's or user's name, or a calling AE title."""

    door: Door
    sender: str
    file_name: str | None = None
    # For the audit trail, where the sender is a `Principal`. Otherwise it is DOOR:SENDER.
    actor: str | None = None


@dataclass(frozen=True, slots=True)
class Receipt:
    case: Case
    created: bool


class Intake:
    def __init__(
        self,
        database: Database,
        images: ImageStore,
        triage: Assessor,
        *,
        threads: int,
        hooks: Sequence[CaseHook] = (),
    ) -> None:
        self.database = database
        self.images = images
        self.triage = triage
        self.hooks = list(hooks)
        # Decoding is what takes memory, so all doors together share one bound.
        self._decoding = threading.BoundedSemaphore(threads)
        self._storing = ThreadPoolExecutor(2 * threads, thread_name_prefix="store")
        self._precedence = Precedence(threads)
        self._heap = HeapKeeper(slack=BYTES_PER_THREAD)
        cv2.setNumThreads(1)  # Cases fill the cores. Its own threads would only spin and contend.

    def giving_way(self) -> AbstractContextManager[None]:
        """Bulk work reads and submits each file inside this, so that single cases go first."""
        return self._precedence.giving_way()

    def make_room(self) -> None:
        """Call this before taking a whole file into memory, so that it adds to no old gaps."""
        self._heap.tidy()

    def submit(self, data: bytes, origin: Origin, twin: Path | None = None) -> Receipt:
        """Judge and store a radiograph, or find the case that it already is. Thread-safe.

        When this returns, the original, the case and whatever the hooks wrote are all durable.
        `twin` is a synced file in the image store that holds just this data, and spares writing it.
        """
        self.make_room()
        with self._precedence.submitting():
            with self._decoding:
                # Hashing, writing and judging go on side by side.
                sha256 = self._storing.submit(_hash, data)
                radiograph = read_radiograph(data)
                # Even of a resend, which so mends a lost or damaged original.
                stored = self._storing.submit(self.images.put, sha256, data, twin)
                case = _build_case(radiograph, self.triage.assess(radiograph), origin)
            stored.result()
            case.sha256 = sha256.result()
            return self._record(case, data, origin)

    def close(self) -> None:
        self._storing.shutdown()

    def _record(self, case: Case, data: bytes, origin: Origin) -> Receipt:
        # Comparing pixels is slow and rare, so it is done between transactions.
        same_pixels: dict[str, bool] = {}
        while True:
            with self.database.writing() as session:
                lock(session, case.picture_sha256, case.sop_instance_uid or case.picture_sha256)
                known = _case_of_file(session, case.sha256)
                if known and (receipt := _acknowledge_resend(session, known, origin)):
                    return receipt
                relatives = find_relatives(session, case)
                suspects = choose_suspects(case, relatives)
                for other in suspects:
                    is_resend = same_pixels.get(other.id) and filed_alike(case, other)
                    if is_resend and (receipt := _acknowledge_resend(session, other.id, origin)):
                        _add_original(session, other.id, case.sha256, len(data))
                        return receipt
                unseen = [other for other in suspects if other.id not in same_pixels]
                if not unseen:
                    _add_case(session, case, len(data), origin)
                    flags = flag_conflicts(session, case, relatives, same_pixels)
                    set_committed_value(case, "flags", flags)
                    for hook in self.hooks:
                        hook(session, case)
                    return Receipt(case, created=True)
            same_pixels[unseen[0].id] = self._matches_stored(data, unseen[0].sha256)

    def _matches_stored(self, data: bytes, sha256: str) -> bool:
        try:
            with self._decoding:
                return have_same_pixels(data, self.images.get(sha256))
        except StoreUnavailableError:
            raise
        except CxrTriageError:
            return False  # A damaged original must not keep a sound file out.


def _add_case(session: Session, case: Case, size: int, origin: Origin) -> None:
    case.received_at = now()
    # A flush would take several times as long, while every other writer waits.
    session.connection().execute(_ADD_CASE, {name: getattr(case, name) for name in _COLUMNS})
    set_committed_value(case, "reviews", [])
    _add_original(session, case.id, case.sha256, size)
    audit(session, _actor(origin), "case.created", case.id)


def _case_of_file(session: Session, sha256: str) -> str | None:
    return session.connection().scalar(_CASE_OF_FILE, {"sha256": sha256})


def _acknowledge_resend(session: Session, case_id: str, origin: Origin) -> Receipt | None:
    """None if the case has just been erased."""
    case = session.get(Case, case_id, with_for_update={"read": True})
    if case is None:
        return None
    audit(session, _actor(origin), "case.resent", case_id)
    return Receipt(case, created=False)


def _add_original(session: Session, case_id: str, sha256: str, size: int) -> None:
    values = {"sha256": sha256, "case_id": case_id, "size": size, "received_at": now()}
    session.connection().execute(_ADD_ORIGINAL, values)


def _actor(origin: Origin) -> str:
    return origin.actor or f"{origin.door}:{storable(origin.sender)}"


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _build_case(radiograph: Radiograph, assessment: Assessment, origin: Origin) -> Case:
    header = radiograph.header
    facts = {name: storable(getattr(header, name)) for name in _HEADER_COLUMNS}
    facts["studied_at"] = header.studied_at and header.studied_at.replace(tzinfo=None)
    decision = _list_fields(assessment.decision)
    decision["reasons"] = [_list_fields(reason) for reason in decision["reasons"]]
    return Case(
        id=str(uuid.uuid4()),
        door=origin.door,
        sender=storable(origin.sender) or "unknown",
        file_name=storable(origin.file_name),
        picture_sha256=_hash(radiograph.pixels.tobytes()),
        media_type=radiograph.media_type,
        pixel_rows=radiograph.rows,
        pixel_columns=radiograph.columns,
        saliency=assessment.saliency,
        extent=[float(edge) for edge in assessment.extent],
        **facts,
        **decision,
    )


def _list_fields(value: Decision | Reason) -> dict[str, Any]:
    """`asdict` would copy each value deeply."""
    return {name: getattr(value, name) for name in value.__slots__}


def storable(value: Any) -> Any:
    """Text that either database accepts, since an odd header must not cost a case."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", value[:MAX_TEXT_LENGTH]) or None
    return value
