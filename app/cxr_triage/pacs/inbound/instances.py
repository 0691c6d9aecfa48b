"""What becomes of one DICOM instance, whichever protocol brought it."""

import io
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import structlog

from cxr_triage.cases.intake import Intake, Origin, Receipt
from cxr_triage.cases.skipping import Skipped, submit_or_skip
from cxr_triage.database import StoreUnavailableError
from cxr_triage.errors import CxrTriageError
from cxr_triage.imaging import MAX_FILE_BYTES, is_dicom
from cxr_triage.imaging.dicom.file import parse_file

_SOP_INSTANCE_TAG, _STUDY_TAG = 0x00080018, 0x0020000D

log = structlog.get_logger()


class Status(IntEnum):
    """Both a C-STORE status (PS3.4 B.2.3) and a STOW-RS Failure Reason (PS3.18 I.2.2)."""

    SUCCESS = 0x0000
    PROCESSING_FAILURE = 0x0110
    OUT_OF_RESOURCES = 0xA700
    DOES_NOT_MATCH_CLASS = 0xA900
    CANNOT_UNDERSTAND = 0xC000
    SYNTAX_NOT_SUPPORTED = 0xC122
    OTHER_STUDY = 0xC409


_STATUSES = {
    "internal_error": Status.PROCESSING_FAILURE,
    "no_pixel_data": Status.DOES_NOT_MATCH_CLASS,
    "unsupported_transfer_syntax": Status.SYNTAX_NOT_SUPPORTED,
    "other_study": Status.OTHER_STUDY,
}

Result = Receipt | Skipped | CxrTriageError


class InstanceBuffer(io.BytesIO):
    """Of an instance past the size limit, keeps enough to skip it or to refuse it by name."""

    def add(self, data: bytes | memoryview) -> None:
        self.write(data[: MAX_FILE_BYTES + 1 - self.tell()])


class Uids(NamedTuple):
    sop_class: str | None = None
    sop_instance: str | None = None
    study: str | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    uids: Uids
    result: Result


def receive_instance(intake: Intake, data: bytes, origin: Origin) -> Result:
    """Anything but an error is durable. An error is returned, so that it fails alone."""
    try:
        return submit_or_skip(intake, data, origin)
    except CxrTriageError as error:
        # A fresh one, since the traceback would keep the instance's bytes in memory.
        kind = StoreUnavailableError if error.status == 503 else CxrTriageError
        return _refuse(kind(error.code, error.message), origin, error)
    except Exception as error:
        message = "The service failed on this instance. Its log has the cause."
        return _refuse(CxrTriageError("internal_error", message), origin, error)


def receive_part(intake: Intake, data: bytes, origin: Origin, study_uid: str | None) -> Outcome:
    """One part of a DICOMweb body, which must be of that study if one is named.

    Raises in an outage, which would fail every later part too.
    """
    if not is_dicom(data):
        error = CxrTriageError("not_dicom", "The part is not a DICOM file.")
        return Outcome(Uids(), _refuse(error, origin))
    if study_uid:
        uids = _read_uids(data, _STUDY_TAG)
        if uids.sop_instance and uids.study != study_uid:
            error = CxrTriageError("other_study", "The instance is not of the study named.")
            return Outcome(uids, _refuse(error, origin))
    result = receive_instance(intake, data, origin)
    if isinstance(result, StoreUnavailableError):
        raise result
    if isinstance(result, Receipt) and result.created:  # Which spares parsing the header again.
        return Outcome(Uids(result.case.sop_class_uid, result.case.sop_instance_uid), result)
    return Outcome(_read_uids(data, _SOP_INSTANCE_TAG), result)


def choose_status(result: Result) -> Status:
    if isinstance(result, StoreUnavailableError):
        return Status.OUT_OF_RESOURCES
    if isinstance(result, CxrTriageError):
        return _STATUSES.get(result.code, Status.CANNOT_UNDERSTAND)
    return Status.SUCCESS


def write_comment(error: CxrTriageError) -> str:
    """For Error Comment (0000,0902), which holds 64 characters of ASCII."""
    text = f"{error.code}: {error.message}".replace("\\", "/")
    return text.encode("ascii", "replace")[:64].decode().rstrip()


def _refuse(
    error: CxrTriageError, origin: Origin, cause: Exception | None = None
) -> CxrTriageError:
    facts = {"door": origin.door, "sender": origin.sender, "code": error.code}
    if choose_status(error) in (Status.OUT_OF_RESOURCES, Status.PROCESSING_FAILURE):
        log.error("instance_failed", **facts, exc_info=cause)
    else:
        log.warning("instance_refused", **facts, message=error.message)
    return error


def _read_uids(data: bytes, last_tag: int) -> Uids:
    try:
        attributes = parse_file(data, last_tag).attributes
    except Exception:
        return Uids()  # The intake names the fault.
    return Uids(*map(attributes.get_text, ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID")))
