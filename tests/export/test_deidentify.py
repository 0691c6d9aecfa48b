import io
import subprocess

import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image, PngImagePlugin
from pydicom import Dataset, uid

from cxr_triage.export.deidentify import Traits, deidentify
from cxr_triage.imaging import read_radiograph
from tests.radiographs import (
    chest,
    dataset_bytes,
    dicom_bytes,
    dicom_dataset,
    image_bytes,
    png_bytes,
)
from tests.real import CORPUS, needs_corpus, pydicom_sample
from tests.servers import require_program

TRAITS = Traits("patient-1", "PA", "F", 54)
GREY, DEEP = chest(0, 200, 160), chest(0, 200, 160, bits=12)
SIGNED = DEEP.astype(np.int16) - 2048
WINDOW = {"BitsStored": 12, "WindowCenter": 1900, "WindowWidth": 3000}
INVERTED = {"PhotometricInterpretation": "MONOCHROME1", "BitsStored": 12}
TURNED = Image.Exif()
TURNED[274] = 8

FORMS = {
    "8 bits": (GREY, dicom_bytes(GREY)),
    "window": (DEEP, dicom_bytes(DEEP, **WINDOW)),
    "sigmoid": (DEEP, dicom_bytes(DEEP, **WINDOW, VOILUTFunction="SIGMOID")),
    "MONOCHROME1": (4095 - DEEP, dicom_bytes(4095 - DEEP, **INVERTED)),
    "INVERSE": (4095 - DEEP, dicom_bytes(4095 - DEEP, **WINDOW, PresentationLUTShape="INVERSE")),
    "signed": (SIGNED, dicom_bytes(SIGNED, **WINDOW, RescaleIntercept=2048, RescaleSlope=1)),
    "overlay in the high bits": (
        DEEP,
        dicom_bytes(DEEP | (GREY > 150) * np.uint16(2**15), **WINDOW),
    ),
    "big endian": (DEEP, dicom_bytes(DEEP, syntax=uid.ExplicitVRBigEndian, **WINDOW)),
    "JPEG 2000": (DEEP, dicom_bytes(DEEP, syntax=uid.JPEG2000Lossless, **WINDOW)),
    "JPEG-LS": (DEEP, dicom_bytes(DEEP, syntax=uid.JPEGLSLossless, **WINDOW)),
    "RGB": (GREY, dicom_bytes(np.dstack([GREY] * 3))),
    "16-bit PNG": (DEEP, png_bytes(DEEP)),
    "turned PNG": (GREY, png_bytes(np.rot90(GREY, -1), exif=TURNED)),
}


def export(data, keep_lettering=False):
    return deidentify(data, TRAITS, keep_lettering=keep_lettering)


def parse(data):
    return pydicom.dcmread(io.BytesIO(data))


def assert_shown_alike(copy, original):
    shown, expected = (read_radiograph(data).pixels for data in (copy, original))
    assert cv2.absdiff(shown, expected).max() <= 1


@pytest.mark.parametrize("form", FORMS)
def test_the_stored_values_and_the_picture_stay_the_same(form):
    values, original = FORMS[form]
    copy, is_blanked = export(original)

    assert not is_blanked
    np.testing.assert_array_equal(parse(copy).pixel_array, values)
    assert_shown_alike(copy, original)


def test_a_real_radiograph_stays_the_same_and_is_valid_dicom(tmp_path):
    original = pydicom_sample("RG1_UNCR.dcm").read_bytes()
    copy, _ = export(original)
    np.testing.assert_array_equal(parse(copy).pixel_array, parse(original).pixel_array)
    assert_shown_alike(copy, original)

    for data in (copy, export(FORMS["signed"][1])[0], export(FORMS["16-bit PNG"][1])[0]):
        (tmp_path / "copy.dcm").write_bytes(data)
        command = [require_program("dciodvfy"), tmp_path / "copy.dcm"]
        findings = subprocess.run(command, capture_output=True, text=True).stderr
        assert "SCImage" in findings
        assert "Error" not in findings


def test_nothing_of_the_original_but_its_pixels_is_carried_over():
    texts = ("PatientName", "PatientID", "AccessionNumber", "InstitutionName", "ImageComments")
    codes = ("BodyPartExamined", "ViewPosition", "Modality", "VOILUTFunction")
    dataset = dicom_dataset(GREY, **dict.fromkeys(texts + codes, "SECRET"))
    dataset.private_block(0x0009, "SECRET", create=True).add_new(1, "LO", "SECRET")
    dataset.VOILUTSequence = [Dataset()]
    dataset.VOILUTSequence[0].LUTExplanation = "SECRET"
    dataset.preamble = b"SECRET".ljust(128)
    dataset.file_meta.SourceApplicationEntityTitle = "SECRET"
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Patient", "SECRET")
    jpeg = image_bytes(GREY, "JPEG", comment="SECRET")
    telling = ("SECRET", "19700101", "20240315", dataset.SOPInstanceUID, dataset.StudyInstanceUID)

    for original in (dataset_bytes(dataset), png_bytes(GREY, pnginfo=notes), jpeg):
        copy, _ = export(original)
        assert b"SECRET" in original
        assert [text for text in telling if text.encode() in copy] == []
        assert parse(copy).PatientIdentityRemoved == "YES"
        assert ("LossyImageCompression" in parse(copy)) == (original is jpeg)


def test_what_a_shutter_hides_is_removed():
    edges = {"LeftVertical": 1, "RightVertical": 160, "UpperHorizontal": 41, "LowerHorizontal": 200}
    shutter = {f"Shutter{name}Edge": value for name, value in edges.items()}
    original = dicom_bytes(4095 - DEEP, ShutterShape="RECTANGULAR", **shutter, **INVERTED)
    copy, _ = export(original, keep_lettering=True)

    assert np.ptp(parse(copy).pixel_array[:40]) == 0
    assert_shown_alike(copy, original)


@pytest.mark.parametrize(("level", "turns"), [(4095, 0), (0, 0), (4095, 1)])
def test_a_line_of_text_is_blanked_and_nothing_else(level, turns):
    ink = np.zeros((1024, 1024), np.uint8)
    cv2.putText(ink, "Example, P. 1970-01-01", (330, 880), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    marker = cv2.putText(0 * ink, "L", (60, 100), cv2.FONT_HERSHEY_SIMPLEX, 1.5, 255, 3) > 127
    ink = np.rot90(ink > 127, turns)
    pixels = np.where(ink | marker, level, chest(0, 1024, 1024, bits=12)).astype(np.uint16)
    original = dicom_bytes(pixels, **WINDOW)

    copy, is_blanked = export(original)

    values = parse(copy).pixel_array
    assert is_blanked
    assert len(np.unique(values[ink])) == 1
    assert level not in values[ink]
    near = cv2.dilate(ink.astype(np.uint8), np.ones((81, 81), np.uint8)) > 0
    np.testing.assert_array_equal(values[~near], pixels[~near])
    np.testing.assert_array_equal(parse(export(original, True)[0]).pixel_array, pixels)


@needs_corpus
def test_a_name_over_real_anatomy_is_blanked():
    for path in sorted((CORPUS / "dicom").iterdir())[::16]:
        pixels = parse(export(path.read_bytes(), True)[0]).pixel_array.copy()
        ink = cv2.putText(0 * pixels, "EXAMPLE 4711", (200, 400), 0, 0.8, 255, 2) > 127
        pixels[ink] = 255
        assert parse(export(png_bytes(pixels))[0]).pixel_array[ink].max() < 255
