"""A report as a FHIR R4 DiagnosticReport. Each version updates the one resource."""

import html
import uuid
from typing import Any

from cxr_triage.cases.tables import Case
from cxr_triage.pacs.outbound.destinations import FhirDestination
from cxr_triage.pacs.outbound.errors import UnavailableError
from cxr_triage.pacs.outbound.http import Answer, exchange
from cxr_triage.pacs.outbound.report import CODE_SYSTEM, PRODUCT, TRIAGE, Report, Term

MEDIA_TYPE = "application/fhir+json"
HL7_TABLE = "http://terminology.hl7.org/CodeSystem/v2-{}"

Json = dict[str, Any]


def send(destination: FhirDestination, report: Report) -> None:
    resource = write_resource(destination, report, _find_patient(destination, report.case))
    headers = {"Content-Type": f"{MEDIA_TYPE}; charset=utf-8"}
    answer = _ask(destination, "PUT", f"DiagnosticReport/{report.id}", headers, json=resource)
    _check(destination, answer)


def probe(destination: FhirDestination) -> str:
    answer = _ask(destination, "GET", "metadata")
    _check(destination, answer)
    statement = answer.json()
    release = str(statement.get("fhirVersion", "unknown"))
    if not release.startswith(("4.0", "4.3")):
        message = f"The server's FHIR version is {release[:20]}, and results are written in R4."
        raise UnavailableError("wrong_version", message)
    resources = (each for rest in statement.get("rest", []) for each in rest.get("resource", []))
    if not any(map(_takes_reports, resources)):
        message = "The server does not let a client create a DiagnosticReport by PUT."
        raise UnavailableError("not_supported", message)
    # Anyone may read the statement, so it proves nothing about the credentials.
    answer = _ask(destination, "GET", f"DiagnosticReport/{uuid.uuid4()}")
    if answer.status not in (403, 404):
        answer.check(destination)
    outcome = "reading one is forbidden" if answer.status == 403 else "the credentials work"
    return f"FHIR {release} server that takes DiagnosticReport; {outcome}."


def write_resource(to: FhirDestination, report: Report, patient: str | None = None) -> Json:
    case = report.case
    paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in report.text.split("\n"))
    subject = _refer("Patient", _choose_patient_system(to, case), case.patient_id, "MR")
    if case.issuer_of_patient_id:
        subject["identifier"]["assigner"] = {"display": case.issuer_of_patient_id}
    if patient:
        subject["reference"] = f"Patient/{patient}"
    resource: Json = {
        "resourceType": "DiagnosticReport",
        "id": str(report.id),
        "text": {
            "status": "generated",
            "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{paragraphs}</div>',
        },
        "identifier": [{"system": "urn:ietf:rfc:3986", "value": report.id.urn}],
        "status": report.status,
        "category": [{"coding": [{"system": HL7_TABLE.format("0074"), "code": "RAD"}]}],
        "code": _concept(TRIAGE),
        "subject": subject,
        # A time must have a zone in FHIR, and the modality's has none.
        "effectiveDateTime": (case.studied_at or case.received_at).date().isoformat(),
        "issued": report.issued_at.isoformat(timespec="milliseconds"),
        "performer": [{"display": PRODUCT}],
        "conclusion": report.text,
        "conclusionCode": [_concept(report.appearance)],
    }
    if accession := case.accession_number:
        resource["basedOn"] = [_refer("ServiceRequest", to.accession_system, accession, "ACSN")]
    if study := case.study_instance_uid:
        resource["imagingStudy"] = [_refer("ImagingStudy", "urn:dicom:uid", f"urn:oid:{study}")]
    if report.reader:
        resource["resultsInterpreter"] = [{"display": report.reader}]
    return resource


def _concept(term: Term) -> Json:
    coding = {"system": CODE_SYSTEM, "code": term.code, "display": term.meaning}
    return {"coding": [coding], "text": term.meaning}


def _refer(resource: str, system: str | None, value: str | None, kind: str | None = None) -> Json:
    identifier: Json = {"value": value} | ({"system": system} if system else {})
    if kind:
        identifier["type"] = {"coding": [{"system": HL7_TABLE.format("0203"), "code": kind}]}
    return {"type": resource, "identifier": identifier}


def _choose_patient_system(to: FhirDestination, case: Case) -> str | None:
    """Another issuer's id, given in the site's system, would name someone else."""
    is_local = case.issuer_of_patient_id in (None, to.issuer_of_patient_id)
    return to.patient_id_system if is_local else None


def _find_patient(to: FhirDestination, case: Case) -> str | None:
    """The server's own id for the patient, if exactly one has the identifier."""
    system = _choose_patient_system(to, case)
    if system is None or case.patient_id is None:
        return None
    escaped = case.patient_id.translate({ord(sign): f"\\{sign}" for sign in "\\|,$"})
    # By POST, which keeps the identifier out of the server's access log.
    answer = _ask(to, "POST", "Patient/_search", data={"identifier": f"{system}|{escaped}"})
    _check(to, answer)
    # A server may ignore a parameter and answer with everyone.
    found = {
        patient["id"]
        for patient in (entry.get("resource", {}) for entry in answer.json().get("entry", []))
        for identifier in patient.get("identifier", [])
        if patient.get("resourceType") == "Patient"
        and (identifier.get("system"), identifier.get("value")) == (system, case.patient_id)
    }
    return found.pop() if len(found) == 1 else None


def _takes_reports(resource: Json) -> bool:
    can_update = any(each.get("code") == "update" for each in resource.get("interaction", []))
    can_create = resource.get("updateCreate") is not False
    return resource.get("type") == "DiagnosticReport" and can_update and can_create


def _ask(
    to: FhirDestination, method: str, path: str, headers: Json | None = None, **body: Any
) -> Answer:
    headers = {"Accept": MEDIA_TYPE, **(headers or {})}
    return exchange(to, to.timeout_seconds, method, path, headers=headers, **body)


def _check(destination: FhirDestination, answer: Answer) -> None:
    answer.check(destination)
    if answer.text.strip() and "resourceType" not in answer.json():  # Such as a sign-in page.
        message = f"The answer from {destination.address} is not FHIR in JSON. Check `url`."
        raise UnavailableError("wrong_url", message, answer.text)
