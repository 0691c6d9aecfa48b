"""The objects that carry one version of a report."""

from collections.abc import Collection

from pydicom import Dataset

from cxr_triage.pacs.outbound.destinations import DicomObject
from cxr_triage.pacs.outbound.dicom.capture import build_capture
from cxr_triage.pacs.outbound.dicom.source import Source
from cxr_triage.pacs.outbound.report import Report


def build_objects(report: Report, original: bytes, kinds: Collection[DicomObject]) -> list[Dataset]:
    """The same report gives the same bytes, which an archive that compares resends requires."""
    source = Source(report.case, original)
    objects = []
    if "report" in kinds:
        from cxr_triage.pacs.outbound.dicom.structured_report import build_structured_report

        objects.append(build_structured_report(report, source))
    if "capture" in kinds:
        objects.append(build_capture(report, source, original))
    for result in objects:
        source.file_in_study(result)
    return objects
