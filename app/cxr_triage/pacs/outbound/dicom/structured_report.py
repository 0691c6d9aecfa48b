"""A report as a Comprehensive SR that follows TID 1500."""

import re
import uuid
from collections.abc import Sequence

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cxr_triage import NOTICE
from cxr_triage.cases.tables import Case
from cxr_triage.pacs.outbound.dicom.instance import (
    build_dataset,
    build_instance,
    derive_uid,
    identify_instance,
    refer_to,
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
    case, is_final = report.case, report.status != "preliminary"
    content = hd.sr.MeasurementReport(
        observation_context=_build_context(report),
        # CID 100 has no closer term.
        procedure_reported=codes.LN.XRUnspecifiedBodyRegion,
        imaging_measurements=[_build_group(report)],
    )
    scheme = build_dataset(
        CodingSchemeDesignator=CODING_SCHEME,
        CodingSchemeName=PRODUCT,
        CodingSchemeUID=f"2.25.{uuid.UUID(CODE_SYSTEM).int}",
    )
    image = case.series_instance_uid, case.sop_instance_uid
    document = build_instance(
        report,
        "report",
        Modality="SR",
        CompletionFlag="COMPLETE",
        PreliminaryFlag="FINAL" if is_final else "PRELIMINARY",
        VerificationFlag="VERIFIED" if is_final else "UNVERIFIED",
        CodingSchemeIdentificationSequence=[scheme],
        CurrentRequestedProcedureEvidenceSequence=_refer_in_study(
            case, case.sop_class_uid, [image]
        ),
        PerformedProcedureCodeSequence=[],
        ReferencedPerformedProcedureStepSequence=[],
    )
    document.update(content[0])
    if is_final:
        verifier = build_dataset(
            VerifyingObserverName=_name_reader(report),
            VerifyingOrganization=source.institution or "Not stated",
            VerificationDateTime=f"{report.issued_at:%Y%m%d%H%M%S%z}",
            VerifyingObserverIdentificationCodeSequence=[],
        )
        document.VerifyingObserverSequence = [verifier]
    if earlier := [identify_instance(message_id, "report") for message_id in report.replaces]:
        document.PredecessorDocumentsSequence = _refer_in_study(case, document.SOPClassUID, earlier)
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
    group[0].ContinuityOfContent = "SEPARATE"  # Or viewers run the items into one sentence.
    return group


def _name_reader(report: Report) -> str:
    """An account's name, as a family name alone."""
    name = re.sub(r"[\\^=\n]", " ", clean_text(report.reader or ""))
    return f"{name.encode()[:63].decode(errors='ignore')}^"


def _refer_in_study(
    case: Case, sop_class: str | None, instances: Sequence[tuple[str | None, str | None]]
) -> list[Dataset]:
    series = [
        build_dataset(SeriesInstanceUID=series, ReferencedSOPSequence=[refer_to(sop_class, one)])
        for series, one in instances
    ]
    return [
        build_dataset(StudyInstanceUID=case.study_instance_uid, ReferencedSeriesSequence=series)
    ]


def _code(term: Term) -> Code:
    return Code(term.code, CODING_SCHEME, term.meaning)
