"""A report as an HL7 v2.5.1 ORU^R01 message."""

import uuid
from datetime import date, datetime

from cxr_triage.database import now
from cxr_triage.pacs.outbound.destinations import Hl7Destination
from cxr_triage.pacs.outbound.errors import RefusedError
from cxr_triage.pacs.outbound.report import (
    ABNORMAL,
    APPEARANCE,
    CODING_SCHEME,
    TRIAGE,
    Report,
    Term,
    clean_text,
)

ENCODINGS = {"UNICODE UTF-8": "utf-8", "8859/1": "latin-1", "ASCII": "ascii"}
# Tables 0123 and 0085.
STATUSES = {"preliminary": "P", "final": "F", "corrected": "C"}

_ESCAPES = str.maketrans(
    {"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\", "\n": " "}
)


def write_control_id(message_id: uuid.UUID) -> str:
    return message_id.hex[-20:]  # MSH-10 holds 20 characters.


def write_result(destination: Hl7Destination, report: Report) -> bytes:
    case, status = report.case, STATUSES[report.status]
    encoding = ENCODINGS[destination.character_set]
    authority = case.issuer_of_patient_id or destination.assigning_authority
    patient = {
        1: "1",
        3: _field(case.patient_id, "", "", authority, "MR"),
        5: _write_name(case.patient_name, encoding),
        7: _write_time(case.birth_date),
        8: case.sex or "U",
    }
    request = {
        1: "1",
        2: _field(case.accession_number),
        3: _field(write_control_id(report.id), destination.sending_application),
        4: _code(TRIAGE),
        7: _write_time(case.studied_at or case.received_at),
        18: _field(case.accession_number),
        22: _write_time(report.issued_at),
        24: "RAD",
        25: status,
        27: _field("", "", "", "", "", "A" if report.priority == "high" else "R"),
    }
    flag = "A" if report.appearance.code in ABNORMAL else ""
    # A character that the receiver lacks is written as &#NUMBER; since a radiologist reads
    # a question mark as doubt.
    text = report.text.encode(encoding, "xmlcharrefreplace").decode(encoding)
    observations = [
        {2: "CE", 3: _code(APPEARANCE), 5: _code(report.appearance), 8: flag, 11: status},
        {2: "TX", 3: _code(TRIAGE), 5: "~".join(map(_field, text.split("\n"))), 11: status},
    ]
    if case.study_instance_uid:
        study = _field(case.study_instance_uid)
        observations.append({2: "ST", 3: "113014^DICOM Study^DCM", 5: study, 11: "O"})
    return _encode(
        destination,
        _write_header(destination, "ORU^R01^ORU_R01", report.message_id, report.issued_at),
        _segment("PID", patient),
        _segment("OBR", request),
        *(_segment("OBX", {1: str(n), **fields}) for n, fields in enumerate(observations, 1)),
    )


def write_probe(destination: Hl7Destination, message_id: uuid.UUID) -> bytes:
    """An application management message, which gives the time and names no patient."""
    header = _write_header(destination, "NMD^N02^NMD_N02", message_id, now())
    return _encode(destination, header, _segment("NCK", {1: _write_time(now())}))


def _write_header(to: Hl7Destination, kind: str, message_id: uuid.UUID, at: datetime) -> str:
    parties = (
        to.sending_application,
        to.sending_facility,
        to.receiving_application,
        to.receiving_facility,
    )
    fields = {number: _field(*name.split("^")) for number, name in enumerate(parties, 3)}
    fields |= {2: "^~\\&", 7: _write_time(at), 9: kind, 10: write_control_id(message_id)}
    fields |= {11: to.processing_id, 12: "2.5.1", 18: to.character_set}
    return _segment("MSH", fields, first=2)  # MSH-1 is the separator itself.


def _segment(name: str, fields: dict[int, str], first: int = 1) -> str:
    return "|".join([name, *(fields.get(number, "") for number in range(first, max(fields) + 1))])


def _field(*components: str | None) -> str:
    texts = (clean_text(component or "").translate(_ESCAPES) for component in components)
    # Two quotation marks alone would tell the receiver to delete what it has.
    return "^".join("\\X2222\\" if text == '""' else text for text in texts).rstrip("^")


def _code(term: Term) -> str:
    return _field(term.code, term.meaning, CODING_SCHEME)


def _write_name(name: str | None, encoding: str) -> str:
    """Each of a DICOM name's scripts is a repetition, where the character set has it."""
    names = []
    for group, script in zip((name or "").split("="), "AIP", strict=False):
        group = group.encode(encoding, "replace").decode(encoding)
        if group.strip("?^ "):
            # DICOM puts the prefix before the suffix; HL7, after.
            family, given, middle, prefix, suffix, *_ = *group.split("^"), "", "", "", ""
            code = script if "=" in (name or "") else ""
            names.append(_field(family, given, middle, suffix, prefix, "", "", code))
    return "~".join(names) or "^^^^^^U"  # PID-5 is required; U is "unspecified".


def _write_time(value: date | None) -> str:
    if isinstance(value, datetime):
        return f"{value.year:04}{value:%m%d%H%M%S%z}"
    return f"{value.year:04}{value:%m%d}" if value else ""


def _encode(destination: Hl7Destination, *segments: str) -> bytes:
    try:
        return "".join(f"{s}\r" for s in segments).encode(ENCODINGS[destination.character_set])
    except UnicodeEncodeError:
        message = (
            f"An identifier has a character that {destination.character_set} lacks, and altering "
            'it could name someone else. Set `character_set = "UNICODE UTF-8"`.'
        )
        raise RefusedError("character_set", message) from None
