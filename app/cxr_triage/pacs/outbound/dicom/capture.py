"""A report as a secondary capture: the overlay, captioned, for viewers that show no SR."""

import io

import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset
from pydicom.sr.codedict import codes

from cxr_triage import NOTICE
from cxr_triage.imaging import read_radiograph
from cxr_triage.pacs.outbound.dicom.identifiers import describe_instance
from cxr_triage.pacs.outbound.dicom.source import Source
from cxr_triage.pacs.outbound.report import PRODUCT, Report
from cxr_triage.triage import CLASS_NAMES, render_overlay

WIDTH, MARGIN = 768, 20
BRIGHT, QUIET, AMBER = "#f0f0f0", "#a8a8a8", "#f2c261"

# Text, its size and its colour.
Paragraph = tuple[str, int, str]


def build_capture(report: Report, source: Source, original: bytes) -> Dataset:
    evidence = source.build_evidence()
    capture = hd.sc.SCImage(
        np.asarray(draw_capture(report, original)),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=evidence.StudyInstanceUID,
        **describe_instance(report, "capture"),
    )
    # highdicom insists on an orientation, and a referred picture may be any way up.
    capture.PatientOrientation = []
    capture.Laterality = ""
    capture.ConversionType = "WSD"
    capture.DateOfSecondaryCapture = capture.ContentDate
    capture.TimeOfSecondaryCapture = capture.ContentTime
    capture.ImageComments = f"{report.headline} {NOTICE}"
    if source.has_burned_in_text:
        capture.BurnedInAnnotation = "YES"
    reference = Dataset()
    reference.ReferencedSOPClassUID = evidence.SOPClassUID
    reference.ReferencedSOPInstanceUID = evidence.SOPInstanceUID
    purpose = hd.sr.CodedConcept.from_code(codes.DCM.SourceImageForImageProcessingOperation)
    reference.PurposeOfReferenceCodeSequence = [purpose]
    capture.SourceImageSequence = [reference]
    return capture


def draw_capture(report: Report, original: bytes) -> Image.Image:
    """The caption stands outside the radiograph. A verdict is never shown under the model's map."""
    case = report.case
    saliency = case.saliency if report.shows_model else None
    left, top, right, bottom = case.extent
    png = render_overlay(read_radiograph(original).pixels, saliency, (left, top, right, bottom))
    overlay = Image.open(io.BytesIO(png))
    scale = WIDTH / max(overlay.size)
    size = round(overlay.width * scale), round(overlay.height * scale)

    colour = AMBER if report.status == "preliminary" else BRIGHT
    above = [
        (report.headline, 28, colour),
        (" ".join(report.describe(free_text=False)), 18, BRIGHT),
    ]
    about = "Reduced picture, not for reading."
    if saliency is not None:
        leaning = next(name for label, name in CLASS_NAMES.items() if label == case.leaning)
        about += f" Colour marks what drew the model towards {leaning}; it outlines no disease."
    stamp = f"{PRODUCT}, version {report.version} of this result, {report.issued_at:%Y-%m-%d %H:%M}"
    below = [(text, 15, QUIET) for text in (about, NOTICE, stamp)]

    parts = _draw_text(above), overlay.resize(size, Image.Resampling.BICUBIC), _draw_text(below)
    picture = Image.new("RGB", (WIDTH, sum(part.height for part in parts)))
    y = 0
    for part in parts:
        picture.paste(part, ((WIDTH - part.width) // 2, y))
        y += part.height
    return picture


def _draw_text(paragraphs: list[Paragraph]) -> Image.Image:
    band = Image.new("RGB", (WIDTH, WIDTH))
    draw, y = ImageDraw.Draw(band), MARGIN * 3 // 4
    for text, size, colour in paragraphs:
        font = ImageFont.load_default(size)
        x = MARGIN
        for word in text.split():
            if x + font.getlength(word) > WIDTH - MARGIN:
                x, y = MARGIN, y + size * 4 // 3
            draw.text((x, y), word, colour, font)
            x += round(font.getlength(f"{word} "))
        y += size * 3 // 2
    return band.crop((0, 0, WIDTH, y + MARGIN // 2))
