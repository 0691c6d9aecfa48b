"""The facts that triage and the record need from a DICOM header."""

import re
from contextlib import suppress
from datetime import date, datetime, time

from cxr_triage.imaging.dicom.attributes import Attributes
from cxr_triage.imaging.radiograph import Header

LAST_TAG = 0x00540220  # View Code Sequence
OLDEST_AGE = 120
UNITS_A_YEAR = {"Y": 1, "M": 12, "W": 365.25 / 7, "D": 365.25}
# Digital X-ray, mammography and intra-oral images.
FOR_PROCESSING_CLASSES = {f"1.2.840.10008.5.1.4.1.1.1.{kind}.1" for kind in (1, 2, 3)}
# PS3.16 CID 4010, by SNOMED CT code and by the retired SNOMED RT one.
VIEWS = {
    "AP": ("399348003", "R-10206"),
    "PA": ("272479007", "R-10214", "R-40888"),
    "LL": ("399173006", "R-10236"),
    "RL": ("399198007", "R-10232"),
    "LATERAL": ("399067008", "R-102CD"),
}
VIEW_MEANINGS = {"ANTEROPOSTERIOR": "AP", "POSTEROANTERIOR": "PA"}


def extract_header(attributes: Attributes) -> Header:
    text, code = attributes.get_text, attributes.get_code
    sop_class = text("SOPClassUID")
    studied_on = _parse_date(code("StudyDate"))
    studied_time = _parse_time(code("StudyTime"))
    birth_date = _parse_date(code("PatientBirthDate"))
    age = _parse_age(code("PatientAge"))
    if age is None:
        taken_on = studied_on or _parse_date(code("AcquisitionDate") or code("ContentDate"))
        age = _compute_age(birth_date, taken_on)
    intent = code("PresentationIntentType")
    for_processing = sop_class in FOR_PROCESSING_CLASSES or "PROCESSING" in (intent or "")
    sex = code("PatientSex")
    device = map(text, ("Manufacturer", "ManufacturerModelName", "StationName"))
    return Header(
        sop_class_uid=sop_class,
        sop_instance_uid=text("SOPInstanceUID"),
        series_instance_uid=text("SeriesInstanceUID"),
        study_instance_uid=text("StudyInstanceUID"),
        accession_number=text("AccessionNumber"),
        studied_at=datetime.combine(studied_on, studied_time) if studied_on else None,
        patient_id=text("PatientID"),
        issuer_of_patient_id=text("IssuerOfPatientID"),
        patient_name=(text("PatientName") or "").rstrip("^= ") or None,
        birth_date=birth_date,
        sex=sex[0] if sex in ("M", "F", "O", "MALE", "FEMALE", "OTHER") else None,
        age_years=age,
        modality=code("Modality"),
        body_part=code("BodyPartExamined"),
        view_position=code("ViewPosition") or _read_view_code(attributes),
        for_processing=for_processing or (False if intent else None),
        device=" ".join(filter(None, device)) or None,
    )


def _parse_date(text: str | None) -> date | None:
    if found := re.match(r"(\d{4})[-./]?(\d\d)[-./]?(\d\d)", text or ""):
        with suppress(ValueError):
            return date(*map(int, found.groups()))
    return None


def _parse_time(text: str | None) -> time:
    if found := re.match(r"(\d\d):?(\d\d)?:?(\d\d)?", text or ""):
        hour, minute, second = map(int, found.groups("0"))
        with suppress(ValueError):
            return time(hour, minute, min(second, 59))
    return time()


def _parse_age(text: str | None) -> float | None:
    # An unknown unit says nothing: 020T (Tage) taken for years would pass a baby as an adult.
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) *(?:([DWMY])[A-Z]*)?", text or "")
    if not found:
        return None
    unit = found[2] or "Y"
    years = float(found[1]) / UNITS_A_YEAR[unit]
    # Anonymisers write 000Y and 999Y. Zero of a smaller unit is how a newborn is marked.
    return years if 0 < years <= OLDEST_AGE or (years == 0 and unit != "Y") else None


def _compute_age(born: date | None, taken: date | None) -> float | None:
    # Anonymisers set both dates to one day, or the birth date to 1900 or earlier.
    if born is None or taken is None or born >= taken or born.year <= 1900:
        return None
    # By the calendar, so that an 18th birthday gives exactly 18.
    months = taken.month - born.month + (taken.day - born.day) / 31
    years = taken.year - born.year + months / 12
    return years if years <= OLDEST_AGE else None


def _read_view_code(attributes: Attributes) -> str | None:
    try:
        item = attributes.get_item("ViewCodeSequence")
    except Exception:
        return None
    if item is None:
        return None
    value, meaning = item.get_code("CodeValue"), item.get_code("CodeMeaning")
    meaning = VIEW_MEANINGS.get(re.sub(r"\W", "", meaning or ""), meaning)
    return next((view for view, codes in VIEWS.items() if value in codes), meaning)
