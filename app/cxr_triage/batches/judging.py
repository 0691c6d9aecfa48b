"""What comes of one file of a batch."""

from dataclasses import dataclass

from cxr_triage.batches.entries import read_entry
from cxr_triage.batches.staging import Staging
from cxr_triage.batches.tables import Batch, BatchFile
from cxr_triage.batches.zips import is_zip
from cxr_triage.cases.intake import Intake, Origin
from cxr_triage.cases.skipping import Skipped, submit_or_skip
from cxr_triage.errors import CxrTriageError
from cxr_triage.imaging import MAX_FILE_BYTES, is_dicom

DICOM_HEAD_BYTES = 132


@dataclass(frozen=True, slots=True)
class Outcome:
    status: str
    code: str | None = None
    message: str | None = None
    case_id: str | None = None
    resend: bool = False


def judge_file(intake: Intake, staging: Staging, batch: Batch, file: BatchFile) -> Outcome:
    """Raises only for what is not the file's fault."""
    origin = Origin(batch.door, batch.sender, file.name, batch.actor)
    try:
        if file.unlisted and not is_dicom(read_entry(staging.read, file, DICOM_HEAD_BYTES)):
            message = "Part of the CD's viewer: not DICOM, and not listed in its DICOMDIR."
            return Outcome("skipped", "viewer_file", message)
        data = read_entry(staging.read, file, MAX_FILE_BYTES + 1)
        if is_zip(file.name, data):
            return Outcome("failed", "nested_zip", "A zip inside a zip. Send it by itself.")
        is_loose = file.crc32 is None and len(data) == file.size
        twin = staging.find_local(file.part) if is_loose else None
        result = submit_or_skip(intake, data, origin, twin)
    except CxrTriageError as error:
        if error.status >= 500:
            raise
        return Outcome("failed", error.code, error.message)
    if isinstance(result, Skipped):
        return Outcome("skipped", result.reason, result.message)
    case = result.case
    # An attempt that was cut off may have made the case without noting it.
    made_here = case.file_name == file.name and case.received_at >= batch.created_at
    is_new = result.created or (file.attempts > 0 and made_here)
    return Outcome("judged", case_id=case.id, resend=not is_new)
