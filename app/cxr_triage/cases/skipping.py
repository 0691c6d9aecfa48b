"""In front of the intake: what an archive or a CD holds besides radiographs is set aside.

A missed radiograph costs more than a stray picture on the worklist, so an object is skipped only
where its header says plainly that it is something else. The record of a skip names no patient,
study or file, and so there is nothing in it to erase.
"""

import re
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pydicom import config, uid
from sqlalchemy import Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from cxr_triage.cases.intake import Intake, Origin, Receipt, storable
from cxr_triage.database import Base, Serial, now
from cxr_triage.imaging import ImageError, is_dicom
from cxr_triage.imaging.dicom.file import parse_file

# Every object that this service writes has this as its Manufacturer (0008,0070).
OWN_MANUFACTURER = "cxr-triage"

SkipReason = Literal["own_result", "directory", "not_an_image", "other_modality"]
SKIP_MESSAGES: dict[SkipReason, str] = {
    "own_result": "One of this service's own results.",
    "directory": "A DICOMDIR, which only lists other files.",
    "not_an_image": "A report, a presentation state or another object that is not an image.",
    "other_modality": "An image, but not a plain radiograph.",
}

RADIOGRAPH_CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
)
# Secondary capture, in each of its forms, may hold any picture.
_CAPTURE_CLASS = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.7(\.\d)?")
_IMAGE_CLASS_NAME = re.compile(r"Image|Volume")
_RADIOGRAPHY = {"CR", "DX", "DR", "RG", "XR"}
# From PS3.3 C.7.3.1.1.1. The first are also taken on CR plates, and then stored in that class.
_OTHER_PROJECTIONS = {"MG", "IO", "PX"}
_OTHER_MODALITIES = _OTHER_PROJECTIONS | {
    *("BMD", "CT", "DOC", "ECG", "ES", "GM", "IVOCT", "IVUS", "MR", "NM", "OCT", "OP", "OPT"),
    *("PT", "RF", "RTIMAGE", "SEG", "SM", "US", "XA", "XC"),
}
# A DICOMDIR gives its class only in the file's meta information, as (0002,0002).
_DIRECTORY = b"\x02\0\x02\0UI\x14\0" + uid.MediaStorageDirectoryStorage.encode()
_MANUFACTURER_TAG, _BODY_PART_TAG = 0x00080070, 0x00180015
_CHEST = re.compile("CHEST|THORA|LUNG")


class Skipped(Base):
    """An object that was acknowledged and not kept."""

    __tablename__ = "skipped_objects"
    __table_args__ = (Index(None, "reason", "id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    received_at: Mapped[datetime] = mapped_column(default=now)
    door: Mapped[str]
    sender: Mapped[str]
    reason: Mapped[SkipReason] = mapped_column(Text)
    sop_class_uid: Mapped[str | None]
    modality: Mapped[str | None]

    @property
    def message(self) -> str:
        return SKIP_MESSAGES[self.reason]


class _Kind(NamedTuple):
    sop_class: str = ""
    modality: str = ""
    manufacturer: str = ""


def submit_or_skip(
    intake: Intake, data: bytes, origin: Origin, twin: Path | None = None
) -> Receipt | Skipped:
    """`Intake.submit`, for doors that are sent whole studies. Either outcome is durable.

    The start of an object is enough to skip it, so a door may cut one that is past the size limit.
    """
    kind = _read_kind(data)
    reason = _find_reason(kind, data)
    if reason is None:
        try:
            return intake.submit(data, origin, twin)
        except ImageError as error:
            if (reason := _explain_failure(kind, error.code)) is None:
                raise
    skipped = Skipped(
        door=origin.door,
        sender=storable(origin.sender) or "unknown",
        reason=reason,
        # Only what has the right form: a damaged header could put anything in these elements.
        sop_class_uid=kind.sop_class if re.fullmatch(r"[0-9.]{3,64}", kind.sop_class) else None,
        modality=kind.modality if re.fullmatch(r"[A-Z]{2,8}", kind.modality) else None,
    )
    with intake.database.writing() as session:
        session.add(skipped)
    return skipped


def _read_kind(data: bytes) -> _Kind:
    if not is_dicom(data):
        return _Kind()
    if _DIRECTORY in data[:256]:
        return _Kind(uid.MediaStorageDirectoryStorage)
    try:
        # No further, since a long report or an enhanced CT has more header than `imaging` reads.
        attributes = parse_file(data, _MANUFACTURER_TAG).attributes
        return _Kind(
            attributes.get_text("SOPClassUID") or "",
            attributes.get_code("Modality") or "",
            attributes.get_text("Manufacturer") or "",
        )
    except Exception:
        return _Kind()  # The intake names the fault.


def _find_reason(kind: _Kind, data: bytes) -> SkipReason | None:
    if kind.manufacturer.lower() == OWN_MANUFACTURER:
        return "own_result"
    if kind.sop_class == uid.MediaStorageDirectoryStorage:
        return "directory"
    if kind.sop_class in RADIOGRAPH_CLASSES:
        # A plate reader left on another setting, or PX typed for "portable X-ray".
        is_other = kind.modality in _OTHER_PROJECTIONS and not _names_chest(data)
        return "other_modality" if is_other else None
    if not _name_class(kind.sop_class) or _CAPTURE_CLASS.fullmatch(kind.sop_class):
        return "other_modality" if kind.modality in _OTHER_MODALITIES else None
    if not _is_image_class(kind.sop_class):
        return "not_an_image"
    # Fluoroscopy rooms take plain chest films too, and store them in their own class.
    return None if kind.modality in _RADIOGRAPHY else "other_modality"


def _names_chest(data: bytes) -> bool:
    try:
        part = parse_file(data, _BODY_PART_TAG).attributes.get_code("BodyPartExamined")
    except Exception:
        return False
    return _CHEST.search(part or "") is not None


def _explain_failure(kind: _Kind, code: str) -> SkipReason | None:
    """Of what may be a radiograph, a failure is a fault that its sender must hear of."""
    if kind.sop_class in ("", *RADIOGRAPH_CLASSES) or kind.modality in _RADIOGRAPHY:
        return None
    if code == "no_pixel_data" and not _is_image_class(kind.sop_class):
        return "not_an_image"
    return "other_modality" if code == "multi_frame" else None


def _name_class(sop_class: str) -> str:
    """Empty for a private class, and for one newer than pydicom."""
    known = uid.UID(sop_class, validation_mode=config.IGNORE)
    return known.name if known.type == "SOP Class" else ""


def _is_image_class(sop_class: str) -> bool:
    return _IMAGE_CLASS_NAME.search(_name_class(sop_class)) is not None
