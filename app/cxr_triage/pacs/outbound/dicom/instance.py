"""What the report and the capture have in common.

highdicom's classes for whole objects are not used: they keep 70 MB of the standard's tables in
memory, refuse headers that archives accept, and stamp each attempt with its own time.
"""

import uuid
from importlib.metadata import version
from typing import Any

from pydicom import DataElement, Dataset, FileMetaDataset, config, uid
from pydicom.datadict import dictionary_VR, keyword_dict

from cxr_triage.cases.skipping import OWN_MANUFACTURER
from cxr_triage.pacs.outbound.destinations import DicomObject
from cxr_triage.pacs.outbound.report import PRODUCT, Report

SOP_CLASSES = {"report": uid.ComprehensiveSRStorage, "capture": uid.SecondaryCaptureImageStorage}
# High, so that viewers list results after the radiographs.
FIRST_SERIES_NUMBER = 9000
RELEASE = version("cxr-triage")


def build_dataset(**values: Any) -> Dataset:
    """Unchecked, since an identifier must be copied even where it breaks the standard."""
    dataset = Dataset()
    for keyword, value in values.items():
        tag = keyword_dict[keyword]
        dataset.add(DataElement(tag, dictionary_VR(tag), value, validation_mode=config.IGNORE))
    return dataset


def derive_uid(source: uuid.UUID, purpose: str) -> str:
    return f"2.25.{uuid.uuid5(source, purpose).int}"  # PS3.5 B.2


def identify_instance(message_id: uuid.UUID, kind: DicomObject) -> tuple[str, str]:
    """The series and instance UIDs. They follow from the message, so a retry is the same object."""
    return derive_uid(message_id, f"{kind} series"), derive_uid(message_id, kind)


def build_instance(report: Report, kind: DicomObject, **values: Any) -> Dataset:
    """Each version is a series of its own, since a viewer shows a series by its first instance."""
    series_uid, instance_uid = identify_instance(report.message_id, kind)
    day, time = f"{report.issued_at:%Y%m%d}", f"{report.issued_at:%H%M%S.%f}"
    instance = build_dataset(
        SOPClassUID=SOP_CLASSES[kind],
        SOPInstanceUID=instance_uid,
        StudyInstanceUID=report.case.study_instance_uid,
        SeriesInstanceUID=series_uid,
        SeriesNumber=FIRST_SERIES_NUMBER + 2 * report.version - (kind == "report"),
        SeriesDescription=f"Triage {report.version} {report.headline.rstrip('.')}",
        InstanceNumber=1,
        Manufacturer=OWN_MANUFACTURER,
        ManufacturerModelName=PRODUCT,
        SoftwareVersions=RELEASE,
        **dict.fromkeys(("SeriesDate", "ContentDate", "InstanceCreationDate"), day),
        **dict.fromkeys(("SeriesTime", "ContentTime", "InstanceCreationTime"), time),
        **values,
    )
    instance.file_meta = FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return instance


def refer_to(sop_class: str | None, sop_instance: str | None) -> Dataset:
    return build_dataset(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=sop_instance)
