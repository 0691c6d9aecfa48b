"""PNG, JPEG, TIFF, BMP and WebP files."""

import importlib
import math
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from cxr_triage.imaging.colour import convert_to_grey
from cxr_triage.imaging.errors import (
    ImageError,
    damaged,
    damaged_header,
    failing_as,
    multi_frame,
    truncated,
)
from cxr_triage.imaging.frame import Frame, Pixels, count_halvings, thin_out
from cxr_triage.imaging.limits import MeteredFile, check_dimensions
from cxr_triage.imaging.picture import ORIENTATIONS, Picture
from cxr_triage.imaging.tone import RANGE_GRID, Tone, choose_plain_tone, find_range

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

# By the name of Pillow's plug-in.
SIGNATURES = {
    "Png": rb"\x89PNG\r\n\x1a\n",
    "Jpeg": rb"\xff\xd8\xff",
    "Tiff": rb"II[*+]\0|MM\0[*+]",
    "Bmp": rb"BM.{13}\0\0\0",
    "WebP": rb"RIFF.{4}WEBP",
}
# What people send by mistake, and what to do about it.
OTHER_FILES = {
    rb"PK\x03\x04": "It is a zip: unpack it, or send it as a batch.",
    rb"\x1f\x8b|7z\xbc\xaf|Rar!|BZh|\xfd7zXZ|.{257}ustar": "It is an archive: unpack it first.",
    rb"%PDF": "It is a PDF: export the radiograph itself.",
    rb".{4}ftyp(hei|mif1|avif)": "It is a HEIC or AVIF picture: export the radiograph itself.",
}
EXIF_ORIENTATION = 274
PNG_BIT_DEPTH_AT = 24
TIFF_BITS, TIFF_PHOTOMETRIC, TIFF_PLANAR = 258, 262, 284
TIFF_STRIP_OFFSETS, TIFF_STRIP_SIZES = 273, 279
TIFF_TILE_WIDTH, TIFF_TILE_LENGTH = 322, 323


def decode_raster(data: bytes, *, reduce: bool) -> Picture:
    kind = next((name for name, start in SIGNATURES.items() if re.match(start, data, re.S)), None)
    if kind is None:
        advice = (text for start, text in OTHER_FILES.items() if re.match(start, data, re.S))
        message = f"The file is not DICOM, PNG, JPEG, TIFF, BMP or WebP. {next(advice, '')}"
        raise ImageError("not_an_image", message.rstrip())
    if kind == "Jpeg":
        from cxr_triage.imaging.codecs.jpeg import decode_jpeg, parse_jpeg

        jpeg = parse_jpeg(data)
        rows, columns, exif = jpeg.rows, jpeg.columns, jpeg.exif
        check_dimensions(rows, columns, jpeg.components * (2 if jpeg.precision > 8 else 1))
        frame = decode_jpeg(jpeg, count_halvings(rows, columns) if reduce else 0)
    else:
        _check_complete(kind, data)
        image = _open(kind, data)
        # Pillow turns a TIFF upright by itself.
        exif = b"" if kind == "Tiff" else image.info.get("exif", b"")
        with failing_as(damaged(f"its {kind.upper()} data is cut short or corrupt")):
            frame = Frame(_load(image, data))
        rows, columns = frame.samples.shape[:2]
    grey, coloured_share = convert_to_grey(frame.samples)
    return Picture(
        frame._replace(samples=grey),
        choose_plain_tone(grey),
        rows,
        columns,
        f"image/{kind.lower()}",
        coloured_share,
        _read_orientation(exif),
    )


def _check_complete(kind: str, data: bytes) -> None:
    if (
        (kind == "Png" and data.rfind(b"IEND") < 0)
        or (kind == "WebP" and int.from_bytes(data[4:8], "little") + 8 > len(data))
        or (data.startswith(b"II*") and int.from_bytes(data[4:8], "little") > len(data))
        # Some writers overstate a BMP's size by its header's.
        or (kind == "Bmp" and int.from_bytes(data[2:6], "little") - 138 > len(data))
    ):
        raise truncated(f"the {kind.upper()} file ends early")


def _open(kind: str, data: bytes) -> ImageFile:
    # Image.open would import every plug-in, and apply a size limit of its own.
    plugin = importlib.import_module(f"PIL.{kind}ImagePlugin")
    file = MeteredFile(data)
    with failing_as(damaged_header(f"the {kind.upper()} file is cut short or corrupt")):
        image: ImageFile = getattr(plugin, f"{kind}ImageFile")(file)
        size = image.size
        check_dimensions(image.height, image.width, _count_pixel_bytes(image, data))
        if getattr(image, "is_animated", False):
            if kind != "Tiff":
                raise multi_frame()
            image.seek(1)
            is_thumbnail = 4 * image.width * image.height <= math.prod(size)
            if not is_thumbnail:
                raise multi_frame()
            image.seek(0)
    file.reads_left = math.inf
    return image


def _count_pixel_bytes(image: ImageFile, data: bytes) -> int:
    if image.mode in ("1", "L", "P", "I;16", "I;16B"):
        return 2
    if image.format == "PNG":
        return len(image.getbands()) * data[PNG_BIT_DEPTH_AT] // 8
    return max(4, sum(getattr(image, "tag_v2", {}).get(TIFF_BITS, ())) // 8)


def _load(image: ImageFile, data: bytes) -> Pixels:
    tags: Any = getattr(image, "tag_v2", {})
    check_dimensions(tags.get(TIFF_TILE_LENGTH, 1), tags.get(TIFF_TILE_WIDTH, 1))
    strips = zip(tags.get(TIFF_STRIP_OFFSETS, ()), tags.get(TIFF_STRIP_SIZES, ()), strict=False)
    if any(offset + size > len(data) for offset, size in strips):
        raise truncated("the TIFF file ends early")
    if image.format == "PNG":
        # Pillow checks no checksum of the pixels, and keeps 8 bits of 16-bit colour.
        from imagecodecs import png_decode

        return png_decode(data)
    if image.format == "WEBP":
        # Pillow would hold three copies.
        from imagecodecs import webp_decode

        return webp_decode(data)
    if image.mode == "RGB" and 16 in tags.get(TIFF_BITS, ()) and tags.get(TIFF_PLANAR, 1) == 1:
        from imagecodecs import tiff_decode

        if tags.get(EXIF_ORIENTATION, 1) == 1:
            return tiff_decode(data)
    if image.mode[0] in "IF":
        samples = _fit_to_16_bits(np.asarray(image))
        # Pillow undoes WhiteIsZero only up to 8 bits.
        return ~samples if tags.get(TIFF_PHOTOMETRIC) == 0 else samples
    if image.mode in ("L", "LA", "RGB", "RGBA"):
        return np.asarray(image)
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def _fit_to_16_bits(samples: Pixels) -> Pixels:
    if samples.itemsize == 2:
        return samples.astype(np.uint16, copy=False)
    values = samples.astype(np.float32, copy=False)
    low, high = find_range(thin_out(values, RANGE_GRID))
    scaled = Tone(values, 2 * low - high, 2 * high - low).scale(65535)
    return np.nan_to_num(scaled, copy=False).astype(np.uint16)


def _read_orientation(exif: bytes) -> int:
    if exif:
        from PIL.Image import Exif

        # Viewers show a picture with damaged EXIF as it is stored.
        with suppress(Exception):
            tags = Exif()
            tags.load(exif[: 2**16])
            if tags.get(EXIF_ORIENTATION) in ORIENTATIONS:
                return int(tags[EXIF_ORIENTATION])
    return 1
