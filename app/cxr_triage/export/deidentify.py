"""A radiograph of any format as a new DICOM file that names nobody.

The file is built from nothing, out of numbers and fixed terms, so that no attribute, comment or
private element of the original can be overlooked. That meets the Basic Application Level
Confidentiality Profile of PS3.15 Annex E, with the Retain Patient Characteristics Option.
"""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from cxr_triage.cases.reviewed import ReviewedCase
from cxr_triage.evaluation.spellings import VIEW_SPELLINGS, fold
from cxr_triage.export.lettering import find_lettering
from cxr_triage.imaging import is_dicom, syntaxes
from cxr_triage.imaging.dicom.file import parse_file
from cxr_triage.imaging.dicom.pixel_data import Layout, read_layout
from cxr_triage.imaging.frame import Pixels
from cxr_triage.imaging.picture import Picture, turn_upright
from cxr_triage.imaging.reading import read_picture
from cxr_triage.imaging.tone import list_stored_values

# HIPAA's safe harbour joins all ages over 89 in one, since so few people reach each.
OLDEST_AGE = 90
# PS3.16 CID 7050.
METHODS = {
    "113100": "Basic Application Confidentiality Profile",
    "113108": "Retain Patient Characteristics Option",
}


@dataclass(frozen=True, slots=True)
class Traits:
    """All that an export says of a patient. None of it is a sender's text."""

    patient: str
    view: str | None
    sex: str | None
    age: int | None

    @classmethod
    def of(cls, case: ReviewedCase, pseudonym: str) -> Traits:
        view = VIEW_SPELLINGS.get(fold(case.view or ""))
        age = None if case.age is None else min(int(case.age), OLDEST_AGE)
        return cls(pseudonym, view and view.upper(), case.sex, age)


def declares_lettering(data: bytes) -> bool:
    """Whether its header says that the pixels identify the patient (PS3.3 C.7.6.1)."""
    return is_dicom(data) and parse_file(data).attributes.get_code("BurnedInAnnotation") == "YES"


def deidentify(data: bytes, traits: Traits, *, keep_lettering: bool) -> tuple[bytes, bool]:
    """The new file, and whether lettering was blanked in it. Raises ImageError."""
    picture = read_picture(data)
    layout, is_lossy = _read_form(data, picture)
    values, brightness = _separate(picture, layout)
    is_blanked = not keep_lettering and _blank_lettering(values)

    dataset = _describe(traits)
    _add_pixels(dataset, values, brightness, layout)
    if is_lossy:
        dataset.LossyImageCompression = "01"
    if declares_lettering(data):
        dataset.BurnedInAnnotation, dataset.PatientIdentityRemoved = "YES", "NO"
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue(), is_blanked


def _read_form(data: bytes, picture: Picture) -> tuple[Layout, bool]:
    """How the picture's samples hold their values, and whether it was ever compressed with loss."""
    bits = 8 * picture.frame.samples.itemsize
    plain = Layout(picture.rows, picture.columns, 1, "MONOCHROME2", bits, bits, 0, False, False)
    if not is_dicom(data):
        return plain, picture.media_type == "image/jpeg"
    file = parse_file(data)
    layout = read_layout(file.attributes, file.syntax)
    said_lossy = file.attributes.get_code("LossyImageCompression") == "01"
    is_grey = layout.photometric.startswith("MONOCHROME")
    return layout if is_grey else plain, said_lossy or file.syntax in syntaxes.LOSSY


def _separate(picture: Picture, layout: Layout) -> tuple[Pixels, Pixels]:
    """The stored values, upright, and the brightness of each possible one from the lowest up."""
    # Bits outside Bits Stored may hold an overlay, with text.
    stored = list_stored_values(layout.allocated, layout.stored, layout.shift, layout.signed)
    kind = f"<{'i' if layout.signed else 'u'}{layout.allocated // 8}"
    values = stored.astype(kind)[picture.frame.samples]
    lowest, highest = layout.value_range
    samples = (np.arange(lowest, highest + 1) & (2**layout.stored - 1)) << layout.shift
    brightness = np.rint(picture.tone.scale(65535)[samples]).astype("<u2")
    if picture.shutter:  # What no reader sees, nobody has checked.
        values[picture.shutter(values.shape)] = lowest + brightness.argmin()
    return np.ascontiguousarray(turn_upright(values, picture.orientation)), brightness


def _blank_lettering(values: Pixels) -> bool:
    """Each patch takes its own median, which is the ground behind the text."""
    count, patches, boxes, _ = cv2.connectedComponentsWithStats(find_lettering(values).view("u1"))
    for patch, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        box = np.s_[top : top + height, left : left + width]
        inside = patches[box] == patch
        values[box][inside] = np.median(values[box][inside])
    return count > 1


def _describe(traits: Traits) -> Dataset:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    for keyword in ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"):
        setattr(dataset, keyword, uid.generate_uid(prefix=None))  # Random, with no time in it.
    # Of type 2 in a Secondary Capture: present, and empty.
    for keyword in (
        *("PatientBirthDate", "StudyDate", "StudyTime", "ReferringPhysicianName", "StudyID"),
        *("AccessionNumber", "SeriesNumber", "InstanceNumber", "PatientOrientation"),
    ):
        setattr(dataset, keyword, None)
    dataset.Modality, dataset.ConversionType, dataset.BodyPartExamined = "OT", "WSD", "CHEST"
    dataset.PatientID, dataset.PatientName = traits.patient, f"{traits.patient}^"
    dataset.PatientSex = traits.sex
    if traits.age is not None:
        dataset.PatientAge = f"{traits.age:03}Y"
    if traits.view:
        dataset.ViewPosition = traits.view
    dataset.PatientIdentityRemoved = "YES"
    dataset.LongitudinalTemporalInformationModified = "REMOVED"
    dataset.DeidentificationMethodCodeSequence = []
    for value, meaning in METHODS.items():
        code = Dataset()
        code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = value, "DCM", meaning
        dataset.DeidentificationMethodCodeSequence.append(code)
    return dataset


def _add_pixels(dataset: Dataset, values: Pixels, brightness: Pixels, layout: Layout) -> None:
    """One VOI LUT stands for the original's rescale, window, LUTs and padding together."""
    dataset.set_pixel_data(values, layout.photometric, layout.stored, generate_instance_uid=False)
    shown = 65535 - brightness if layout.photometric == "MONOCHROME1" else brightness
    lut = Dataset()
    descriptor = [shown.size % 2**16, layout.value_range[0], 16]
    lut.add_new("LUTDescriptor", "SS" if layout.signed else "US", descriptor)
    lut.add_new("LUTData", "OW", shown.tobytes())
    dataset.VOILUTSequence = [lut]
