"""Pixel Data to samples, in each transfer syntax."""

import re
import struct
from typing import NamedTuple

import numpy as np

from cxr_triage.imaging import syntaxes
from cxr_triage.imaging.codecs.jpeg import decode_jpeg, parse_jpeg
from cxr_triage.imaging.codecs.jpeg2000 import decode_codestream, parse_codestream
from cxr_triage.imaging.colour import convert_ybr_to_rgb
from cxr_triage.imaging.dicom.attributes import Attributes
from cxr_triage.imaging.dicom.file import PIXEL_DATA, DicomFile, PixelElement
from cxr_triage.imaging.errors import (
    ImageError,
    damaged,
    damaged_header,
    multi_frame,
    truncated,
    unsupported,
)
from cxr_triage.imaging.frame import Frame, Pixels
from cxr_triage.imaging.limits import MAX_FILE_BYTES, check_dimensions

UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM, SEQUENCE_END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
MAX_FRAGMENTS = 200_000
PADDING_BYTES = 128
# For what may follow the pixels: padding, signatures and private elements.
TRAILER_BYTES = 4 * 2**20
CHANNELS = {
    **dict.fromkeys(("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"), 1),
    **dict.fromkeys(("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"), 3),
}


class Layout(NamedTuple):
    """The Image Pixel module (PS3.3 C.7.6.3)."""

    rows: int
    columns: int
    channels: int
    photometric: str
    allocated: int
    stored: int
    shift: int
    signed: bool
    planar: bool

    @property
    def value_range(self) -> tuple[int, int]:
        lowest = -(1 << self.stored - 1) if self.signed else 0
        return lowest, lowest + (1 << self.stored) - 1


def find_pixel_data(file: DicomFile) -> PixelElement:
    if file.pixels is None and file.cut_short:
        raise truncated("the file ends inside its header")
    if file.pixels is None or not file.pixels.length:
        raise ImageError("no_pixel_data", "The DICOM object has no Pixel Data (7FE0,0010).")
    if file.syntax not in syntaxes.TRANSFER_SYNTAXES:
        # Only the standard's own UIDs are quoted: any other text might be patient data.
        is_standard = re.fullmatch(r"1\.2\.840\.10008[\d.]{1,20}", file.syntax)
        name = file.syntax if is_standard else "a private one"
        message = f"The transfer syntax, {name}, cannot be read. Send the image uncompressed."
        raise ImageError("unsupported_transfer_syntax", message)
    if file.pixels.tag != PIXEL_DATA:
        raise unsupported("Float Pixel Data")
    return file.pixels


def read_layout(attributes: Attributes, syntax: str) -> Layout:
    word = attributes.get_word
    if (attributes.get_number("NumberOfFrames") or 1) > 1:
        raise multi_frame()
    rows, columns = word("Rows") or 0, word("Columns") or 0
    allocated, channels = word("BitsAllocated") or 0, word("SamplesPerPixel") or 1
    if allocated not in (8, 16):
        raise unsupported(f"An image with Bits Allocated (0028,0100) of {allocated}")
    # A guess at this one could show the picture as its negative.
    photometric = attributes.get_code("PhotometricInterpretation")
    if photometric is None:
        raise damaged_header("it has no Photometric Interpretation (0028,0004)")
    if CHANNELS.get(photometric) != channels:
        raise unsupported(f"This Photometric Interpretation (0028,0004) with {channels} samples")
    check_dimensions(rows, columns, channels * allocated // 8)
    stored = min(word("BitsStored") or allocated, allocated)
    high_bit = word("HighBit") or 0
    is_raw = syntax in syntaxes.NATIVE or syntax == syntaxes.RLE
    shift = high_bit + 1 - stored if is_raw and stored <= high_bit < allocated else 0
    signed, planar = word("PixelRepresentation") == 1, word("PlanarConfiguration") == 1
    return Layout(rows, columns, channels, photometric, allocated, stored, shift, signed, planar)


def decode_frame(file: DicomFile, element: PixelElement, layout: Layout, halvings: int) -> Frame:
    """Unsigned words that hold the stored values, or RGB. A codec may do up to `halvings`."""
    if (element.length == UNDEFINED_LENGTH) == (file.syntax in syntaxes.NATIVE):
        raise damaged("its Pixel Data is not in the form that its transfer syntax names")
    is_ybr = layout.photometric.startswith("YBR_FULL")
    if file.syntax in syntaxes.NATIVE:
        frame = Frame(_read_native(file, element, layout))
    elif file.syntax == syntaxes.RLE:
        from cxr_triage.imaging.codecs.rle import decode_rle

        data = _join_fragments(file.body[element.offset :])
        frame = Frame(decode_rle(data, *layout[:3], layout.allocated // 8))
    elif file.syntax in syntaxes.JPEG_2000:
        frame = _decode_jpeg_2000(_join_fragments(file.body[element.offset :]), layout, halvings)
    else:
        jpeg = parse_jpeg(_join_fragments(file.body[element.offset :]))
        _check_agreement(layout, jpeg.rows, jpeg.columns, jpeg.components)
        is_rgb = layout.photometric == "RGB"
        frame = decode_jpeg(jpeg, 0 if layout.signed else halvings, said_to_be_rgb=is_rgb)
        is_ybr = is_ybr and jpeg.is_lossless
    samples, size = frame.samples, layout.allocated // 8
    if samples.itemsize > size:
        raise damaged("its compressed stream is deeper than Bits Allocated (0028,0100) says")
    is_approximate = frame.step > 1 or file.syntax in syntaxes.LOSSY
    if is_approximate and layout.signed == (samples.dtype.kind == "i"):
        # Ringing just past Bits Stored would wrap around from white to black.
        samples = samples.clip(*layout.value_range)
    samples = samples.astype(f"{samples.dtype.kind}{size}", copy=False).view(f"u{size}")
    return frame._replace(samples=convert_ybr_to_rgb(samples) if is_ybr else samples)


def _decode_jpeg_2000(data: bytes, layout: Layout, halvings: int) -> Frame:
    stream = parse_codestream(data)
    _check_agreement(layout, stream.rows, stream.columns, stream.components)
    # Signed values coded as unsigned wrap around, so they cannot be averaged.
    frame = decode_codestream(stream, halvings if stream.signed == layout.signed else 0)
    has_room = frame.step > 1 and stream.precision > layout.stored
    if has_room and frame.samples.max() > 1.5 * layout.value_range[1]:
        # Nor can values with stray bits above Bits Stored.
        return decode_codestream(stream, 0)
    return frame


def _check_agreement(layout: Layout, rows: int, columns: int, channels: int) -> None:
    if (rows, columns, channels) != layout[:3]:
        raise damaged(
            f"its compressed stream is {columns} x {rows} x {channels}, "
            f"but its header says {layout.columns} x {layout.rows} x {layout.channels}"
        )


def _read_native(file: DicomFile, element: PixelElement, layout: Layout) -> Pixels:
    rows, columns, channels = layout[:3]
    is_subsampled = layout.photometric == "YBR_FULL_422"
    pixel_size = (2 if is_subsampled else channels) * layout.allocated // 8
    size = rows * columns * pixel_size
    spare = element.length - size
    # Padding is harmless, but whole rows or columns to spare mean a cropped or sheared picture.
    has_spare_lines = 0 in (spare % (n * pixel_size) for n in (rows, columns))
    if spare > PADDING_BYTES and (has_spare_lines or spare > size // 8):
        raise damaged(f"its Pixel Data has {element.length:,} bytes where {size:,} are expected")
    body = file.body
    if file.syntax == syntaxes.DEFLATED and spare >= 0:
        body = _inflate(body, element.offset + element.length)
    found = body[element.offset : element.offset + element.length]
    if len(found) < size:
        raise truncated(f"its Pixel Data has {len(found):,} of {size:,} bytes")
    # Big endian swaps the bytes of OW even where each is a sample.
    if file.syntax == syntaxes.BIG_ENDIAN and (layout.allocated == 16 or element.vr == "OW"):
        found = np.frombuffer(found, ">u2").astype("<u2").view(np.uint8).data
    samples = np.frombuffer(found[:size], f"<u{layout.allocated // 8}")
    if channels == 1:
        return samples.reshape(rows, columns)
    if is_subsampled:
        return samples.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]].reshape(rows, columns, 3)
    if layout.planar:
        return np.moveaxis(samples.reshape(3, rows, columns), 0, -1)
    return samples.reshape(rows, columns, 3)


def _inflate(deflated: memoryview, size: int) -> memoryview:
    from imagecodecs import deflate_decode

    if size > MAX_FILE_BYTES:
        raise ImageError("image_too_large", "Once inflated, the file is over the size limit.")
    room = np.empty(size + TRAILER_BYTES, np.uint8)
    try:
        return memoryview(deflate_decode(deflated, raw=True, out=room.data))
    except RuntimeError as error:
        if "INSUFFICIENT_SPACE" in str(error):
            raise damaged("it inflates to far more than its header says") from None
        raise truncated("its deflated data breaks off") from None


def _join_fragments(items: memoryview) -> bytes:
    fragments, at = list[memoryview](), 0
    # A missing delimiter loses nothing: each codec checks that its own stream is whole.
    while at + 8 <= len(items) and items[at : at + 4] != SEQUENCE_END:
        tag, length = struct.unpack_from("<4sI", items, at)
        if tag != ITEM or len(fragments) > MAX_FRAGMENTS:
            raise damaged("the fragments of its Pixel Data do not line up")
        at += 8 + length
        fragments.append(items[at - length : at])
    if at > len(items) or len(fragments) < 2:
        raise truncated("the file ends inside its compressed Pixel Data")
    return b"".join(fragments[1:])  # The first is the offset table.
