"""UIDs that follow from a message's id, so that an archive sees a retry as the same instance."""

import uuid
from importlib.metadata import version
from typing import Any

from cxr_triage.cases.skipping import OWN_MANUFACTURER
from cxr_triage.pacs.outbound.destinations import DicomObject
from cxr_triage.pacs.outbound.report import PRODUCT, Report

# High, so that viewers list results after the radiographs.
FIRST_SERIES_NUMBER = 9000


def derive_uid(source: uuid.UUID, purpose: str) -> str:
    return f"2.25.{uuid.uuid5(source, purpose).int}"  # PS3.5 B.2


def identify_instance(message_id: uuid.UUID, kind: DicomObject) -> dict[str, str]:
    return {
        "series_instance_uid": derive_uid(message_id, f"{kind} series"),
        "sop_instance_uid": derive_uid(message_id, kind),
    }


def describe_instance(report: Report, kind: DicomObject) -> dict[str, Any]:
    """Each version is a series of its own, since a viewer shows a series by its first instance."""
    return {
        **identify_instance(report.message_id, kind),
        "series_number": FIRST_SERIES_NUMBER + 2 * report.version - (kind == "report"),
        "series_description": f"Triage {report.version} {report.headline.rstrip('.')}",
        "instance_number": 1,
        "manufacturer": OWN_MANUFACTURER,
        "manufacturer_model_name": PRODUCT,
        "software_versions": version("cxr-triage"),
        "series_date": report.issued_at.date(),
        "series_time": report.issued_at.time(),
        "content_date": report.issued_at.date(),
        "content_time": report.issued_at.time(),
    }
