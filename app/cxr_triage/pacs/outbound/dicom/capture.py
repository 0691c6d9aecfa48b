"""A report as a secondary capture: the overlay, captioned, for viewers that show no SR."""

import io
from functools import cache

from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset

from cxr_triage import NOTICE
from cxr_triage.imaging import read_radiograph
from cxr_triage.pacs.outbound.dicom.instance import build_instance, refer_to
from cxr_triage.pacs.outbound.dicom.source import Source
from cxr_triage.pacs.outbound.report import PRODUCT, Report
from cxr_triage.triage import CLASS_NAMES, render_overlay

WIDTH, MARGIN = 768, 20
BRIGHT, QUIET, AMBER = "#f0f0f0", "#a8a8a8", "#f2c261"

_load_font = cache(ImageFont.load_default)

# Text, its size and its colour.
Paragraph = tuple[str, int, str]


def build_capture(report: Report, source: Source, original: bytes) -> Dataset:
    case, picture = report.case, draw_capture(report, original)
    capture = build_instance(
        report,
        "capture",
        Modality="OT",
        ConversionType="WSD",
        ImageType=["DERIVED", "SECONDARY"],
        ImageComments=f"{report.headline} {NOTICE}",
        SourceImageSequence=[refer_to(case.sop_class_uid, case.sop_instance_uid)],
        PatientOrientation=None,
        Rows=picture.height,
        Columns=picture.width,
        PhotometricInterpretation="RGB",
        SamplesPerPixel=3,
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
    )
    capture.add_new("PixelData", "OB", picture.tobytes())
    if case.leaning:
        capture.BodyPartExamined = "CHEST"
    else:
        capture.Laterality = ""  # Required, and empty, where the part may be a paired one.
    if source.has_burned_in_text:
        capture.BurnedInAnnotation = "YES"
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
    lines, y = [], MARGIN * 3 // 4
    for text, size, colour in paragraphs:
        for line in _wrap(text, size):
            lines.append((y, line, colour, _load_font(size)))
            y += size * 4 // 3
        y += size // 6
    band = Image.new("RGB", (WIDTH, y + MARGIN // 2))
    for y, line, colour, font in lines:
        ImageDraw.Draw(band).text((MARGIN, y), line, colour, font)
    return band


def _wrap(text: str, size: int) -> list[str]:
    font, lines, x = _load_font(size), [""], 0.0
    for word in text.split():
        length = font.getlength(f"{word} ")
        if x and x + length > WIDTH - 2 * MARGIN:
            lines, x = [*lines, ""], 0
        lines[-1] += f"{word} "
        x += length
    return lines
