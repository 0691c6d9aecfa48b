"""What a result takes from its radiograph's header, so that an archive files it in that study.

Identifiers are copied as they are, valid or not: mended, they would match nothing in the archive.
Other values are put into the standard's form or left empty.
"""

import re
from contextlib import suppress

from pydicom import Dataset

from cxr_triage.cases.tables import Case
from cxr_triage.imaging.dicom.attributes import Attributes
from cxr_triage.imaging.dicom.file import parse_file
from cxr_triage.pacs.outbound.dicom.instance import build_dataset

LAST_TAG = 0x00280301  # Burned In Annotation
ISSUER_KEYWORDS = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType")


class Source:
    def __init__(self, case: Case, original: bytes) -> None:
        self.case = case
        self._header = parse_file(original, LAST_TAG).attributes

    @property
    def institution(self) -> str | None:
        return self._get_label("InstitutionName", 64)

    @property
    def has_burned_in_text(self) -> bool:
        return self._header.get_code("BurnedInAnnotation") == "YES"

    def file_in_study(self, result: Dataset) -> None:
        """Give a finished object the patient, the study and a character set that holds its text."""
        case, text = self.case, self._header.get_text
        time = (text("StudyTime") or "").replace(":", "")
        is_time = re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", time)
        required = {
            "PatientID": case.patient_id,
            "PatientName": text("PatientName"),
            "PatientBirthDate": case.birth_date and case.birth_date.isoformat().replace("-", ""),
            "PatientSex": case.sex,
            "AccessionNumber": case.accession_number,
            "StudyID": self._get_label("StudyID", 16),
            "StudyDate": case.studied_at and case.studied_at.date().isoformat().replace("-", ""),
            "StudyTime": time if is_time else None,
            "ReferringPhysicianName": self._get_label("ReferringPhysicianName", 64),
        }
        optional = {
            "IssuerOfPatientID": case.issuer_of_patient_id,
            "IssuerOfPatientIDQualifiersSequence": self._get_issuer(
                "IssuerOfPatientIDQualifiersSequence", ISSUER_KEYWORDS[1:]
            ),
            "IssuerOfAccessionNumberSequence": self._get_issuer(
                "IssuerOfAccessionNumberSequence", ISSUER_KEYWORDS
            ),
            "StudyDescription": self._get_label("StudyDescription", 64),
        }
        result.update(build_dataset(**required, **{k: v for k, v in optional.items() if v}))

        # Many archives know only Latin-1, so UTF-8 is used only where the source or text needs it.
        words = "".join(str(e.value) for e in result.iterall() if e.VR not in ("SQ", "OB", "OW"))
        is_latin = self._header.get_codes("SpecificCharacterSet") in ([], ["ISO_IR 100"])
        fits = words.isascii() or (is_latin and max(words) <= "\xff")
        result.SpecificCharacterSet = "ISO_IR 100" if fits else "ISO_IR 192"

    def _get_label(self, keyword: str, length: int) -> str | None:
        return (self._header.get_text(keyword) or "").partition("\\")[0][:length] or None

    def _get_issuer(self, keyword: str, parts: tuple[str, ...]) -> list[Dataset]:
        item: Attributes | None = None
        with suppress(Exception):  # A damaged sequence says nothing.
            item = self._header.get_item(keyword)
        values = {part: value for part in parts if item and (value := item.get_text(part))}
        return [build_dataset(**values)] if values else []
