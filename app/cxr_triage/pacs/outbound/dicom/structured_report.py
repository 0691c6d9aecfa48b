"""A report as a Comprehensive SR that follows TID 1500."""

import re
import uuid

import highdicom as hd
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cxr_triage import NOTICE
from cxr_triage.pacs.outbound.dicom.identifiers import (
    derive_uid,
    describe_instance,
    identify_instance,
)
from cxr_triage.pacs.outbound.dicom.source import Source
from cxr_triage.pacs.outbound.report import (
    APPEARANCE,
    CODE_SYSTEM,
    CODING_SCHEME,
    PRIORITY,
    PRODUCT,
    TRIAGE,
    Report,
    Term,
    clean_text,
)

CONFIDENCE = Term("confidence", "Model's confidence in the appearance")
NO_UNITS = Code("1", "UCUM", "no units")


def build_structured_report(report: Report, source: Source) -> Dataset:
    is_final = report.status != "preliminary"
    content = hd.sr.MeasurementReport(
        observation_context=_build_context(report),
        # CID 100 has no closer term.
        procedure_reported=codes.LN.XRUnspecifiedBodyRegion,
        imaging_measurements=[_build_group(report)],
    )
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(CODING_SCHEME, name=PRODUCT)
    scheme.CodingSchemeUID = f"2.25.{uuid.UUID(CODE_SYSTEM).int}"
    document = hd.sr.ComprehensiveSR(
        evidence=[source.build_evidence()],
        content=content[0],
        is_complete=True,
        is_final=is_final,
        is_verified=is_final,
        verifying_observer_name=_name_reader(report),
        verifying_organization=source.institution or "Not stated",
        previous_versions=[_refer_to_version(report, each) for each in report.replaces] or None,
        coding_schemes=[scheme],
        **describe_instance(report, "report"),
    )
    if is_final:
        verified_at = f"{report.issued_at:%Y%m%d%H%M%S%z}"
        document.VerifyingObserverSequence[0].VerificationDateTime = verified_at
    return document


def _build_context(report: Report) -> hd.sr.ObservationContext:
    if report.review:
        person = hd.sr.PersonObserverIdentifyingAttributes(_name_reader(report))
        observer = hd.sr.ObserverContext(codes.DCM.Person, person)
        return hd.sr.ObservationContext(observer_person_context=observer)
    device_uid = derive_uid(uuid.UUID(CODE_SYSTEM), report.case.model_id)
    device = hd.sr.DeviceObserverIdentifyingAttributes(device_uid, name=PRODUCT)
    observer = hd.sr.ObserverContext(codes.DCM.Device, device)
    return hd.sr.ObservationContext(observer_device_context=observer)


def _build_group(report: Report) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    case = report.case
    assert case.sop_class_uid and case.sop_instance_uid
    priority = Term(report.priority, f"{report.priority.title()} priority")
    measurements = []
    if report.confidence is not None:
        algorithm = hd.sr.AlgorithmIdentification(PRODUCT, case.model_id)
        measurements.append(
            hd.sr.Measurement(
                _code(CONFIDENCE), report.confidence, NO_UNITS, algorithm_id=algorithm
            )
        )
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(derive_uid(report.id, "tracking"), TRIAGE.meaning),
        measurements=measurements,
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(_code(APPEARANCE), _code(report.appearance)),
            hd.sr.QualitativeEvaluation(_code(PRIORITY), _code(priority)),
        ],
        source_images=[
            hd.sr.SourceImageForMeasurementGroup(case.sop_class_uid, case.sop_instance_uid)
        ],
    )
    summary = clean_text("\n".join([report.headline, *report.describe()])).replace("\n", "\r\n")
    for name, text in ((codes.DCM.Summary, summary), (codes.DCM.Comment, NOTICE)):
        group[0].ContentSequence.append(hd.sr.TextContentItem(name, text, "CONTAINS"))
    return group


def _name_reader(report: Report) -> str:
    """An account's name, as a family name alone."""
    name = re.sub(r"[\\^=\n]", " ", clean_text(report.reader or ""))
    return f"{name.encode()[:63].decode(errors='ignore')}^"


def _refer_to_version(report: Report, message_id: uuid.UUID) -> Dataset:
    uids = identify_instance(message_id, "report")
    earlier = Dataset()
    earlier.StudyInstanceUID = report.case.study_instance_uid
    earlier.SeriesInstanceUID = uids["series_instance_uid"]
    earlier.SOPInstanceUID = uids["sop_instance_uid"]
    earlier.SOPClassUID = uid.ComprehensiveSRStorage
    return earlier


def _code(term: Term) -> Code:
    return Code(term.code, CODING_SCHEME, term.meaning)
