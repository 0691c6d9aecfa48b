"""JPEG (ITU-T T.81: 8-bit, 12-bit and lossless) and JPEG-LS (T.87)."""

import re
import struct
from typing import NamedTuple

import numpy as np

from cxr_triage.imaging.errors import damaged, truncated, unsupported
from cxr_triage.imaging.frame import Frame, Pixels

BASELINE, EXTENDED, PROGRESSIVE, LOSSLESS, JPEG_LS = 0xC0, 0xC1, 0xC2, 0xC3, 0xF7
FRAME_MARKERS = {*range(0xC0, 0xD0), JPEG_LS} - {0xC4, 0xC8, 0xCC}
SCAN, RESTART_INTERVAL, JFIF, EXIF, ADOBE = 0xDA, 0xDD, 0xE0, 0xE1, 0xEE
END = b"\xff\xd9"
MARKER = re.compile(rb"\xff([^\0\xff])")
ADOBE_RGB = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\0"
FILLER = b"\x5a\xa5" * 64
MAX_SEGMENTS = 4096
MAX_SCANS = 64
# What libjpeg says of careless encoders whose pictures are whole.
HARMLESS = re.compile(r"Invalid SOS|JFIF revision|Adobe color|: \d extraneous bytes .* 0xd9")
# Samples, or blocks, that an encoder's padding after the last one may seem to hold.
PADDING = 2


class Jpeg(NamedTuple):
    data: bytes
    process: int
    precision: int
    rows: int
    columns: int
    components: int
    rows_at: int
    scan_at: int
    end_at: int
    segments: dict[int, bytes]  # the first of each kind, up to the scan's header

    @property
    def exif(self) -> bytes:
        return self.segments.get(EXIF, b"")

    @property
    def is_lossless(self) -> bool:
        return self.process in (LOSSLESS, JPEG_LS)


def parse_jpeg(data: bytes) -> Jpeg:
    if not data.startswith(b"\xff\xd8"):
        raise damaged("it does not start as a JPEG stream does")
    segments: dict[int, bytes] = {}
    at, process, rows_at = 2, 0, 0
    for _ in range(MAX_SEGMENTS):
        found = MARKER.search(data, at, at + 1024)
        if found is None:
            break
        marker, start = found[1][0], found.end() + 2
        at = found.end() + int.from_bytes(data[found.end() : start])
        if marker != EXIF or data.startswith(b"Exif", start):
            segments.setdefault(marker, data[start:at])
        if marker in FRAME_MARKERS:
            if process:
                raise damaged("its JPEG stream has two frame headers")
            process, rows_at = marker, start + 1
        if marker == SCAN:
            break
    end_at = data.rfind(END, at)
    if end_at < 0:
        raise truncated("its JPEG stream has no end")
    if not process or SCAN not in segments:
        raise damaged("its JPEG stream has no frame or no scan")
    precision, rows, columns, components = struct.unpack_from(">BHHB", segments[process])
    if process not in (BASELINE, EXTENDED, PROGRESSIVE, LOSSLESS, JPEG_LS) or components > 4:
        raise unsupported("Hierarchical or arithmetic-coded JPEG, or one of over four components,")
    return Jpeg(data, process, precision, rows, columns, components, rows_at, at, end_at, segments)


def decode_jpeg(jpeg: Jpeg, halvings: int, *, said_to_be_rgb: bool = False) -> Frame:
    """Lossy colour comes out as RGB, and lossless colour as it was stored."""
    if jpeg.process == JPEG_LS:
        return Frame(_decode_jpeg_ls(jpeg))
    # Huffman coding spends at least a bit on each sample, or on each 8 x 8 block.
    units = jpeg.rows * jpeg.columns // (1 if jpeg.is_lossless else 64)
    if 8 * (jpeg.end_at - jpeg.scan_at) < units:
        raise truncated("its JPEG stream is too short for its size")
    if jpeg.is_lossless or jpeg.precision > 8:
        return Frame(_decode_deep(jpeg))
    return _decode_8_bit(jpeg, 2 ** min(halvings, 3), said_to_be_rgb)


def _decode_jpeg_ls(jpeg: Jpeg) -> Pixels:
    from imagecodecs import jpegls_decode

    samples = jpegls_decode(jpeg.data)
    is_planar = samples.ndim == 3 and samples.shape[:2] != (jpeg.rows, jpeg.columns)
    return np.moveaxis(samples, 0, -1) if is_planar else samples


def _decode_8_bit(jpeg: Jpeg, step: int, said_to_be_rgb: bool) -> Frame:
    # Unlike Pillow, OpenCV and imagecodecs, simplejpeg passes on libjpeg's warnings of damage.
    import simplejpeg  # type: ignore[import-untyped]

    data = jpeg.data
    if jpeg.process == PROGRESSIVE:
        first_end = data.find(END, jpeg.scan_at)
        if data.count(b"\xff\xda", jpeg.scan_at, first_end) > MAX_SCANS:
            raise unsupported(f"A JPEG of more than {MAX_SCANS} scans")
    is_subsampled = set(jpeg.segments[jpeg.process][7::3]) != {0x11}
    is_marked = JFIF in jpeg.segments or len(jpeg.segments.get(ADOBE, b"")) >= 12
    if said_to_be_rgb and not is_subsampled and not is_marked:
        # Without a marker libjpeg would take the components for YCbCr.
        data = data[:2] + ADOBE_RGB + data[2:]
    shape = (-(-jpeg.rows // step), -(-jpeg.columns // step))

    def decode(*, strict: bool) -> Pixels:
        samples: Pixels = simplejpeg.decode_jpeg(
            data,
            "GRAY" if jpeg.components == 1 else "RGB",
            min_height=shape[0] if step > 1 else 0,
            min_width=shape[1] if step > 1 else 0,
            strict=strict,
        )
        return samples

    try:
        samples = decode(strict=True)
    except ValueError as warning:
        if "premature end" in str(warning).lower():
            raise truncated("its JPEG stream ends early") from None
        if not HARMLESS.search(str(warning)):
            raise damaged("its JPEG stream is corrupt") from None
        samples = decode(strict=False)
        # libjpeg reports only its first warning, which may have hidden a worse one.
        if jpeg.process != PROGRESSIVE and jpeg.components == 1:
            _decode_deep(jpeg)
    return Frame(samples[..., 0] if jpeg.components == 1 else samples, step, (step - 1) / 2)


def _decode_deep(jpeg: Jpeg) -> Pixels:
    """Decode one row of blocks more than there is, to see where the stream really ends.

    Out of data, libjpeg finishes the current block (in lossless coding, the row) from zero bits
    and fills the rest with mid-grey. So the extra row starts grey if the stream was short, and
    holds detail if the stream was long. Damage mostly makes it one or the other.
    """
    if jpeg.process == PROGRESSIVE or (jpeg.components > 1 and not jpeg.is_lossless):
        raise unsupported("Progressive or colour 12-bit JPEG")
    block = 1 if jpeg.is_lossless else 8
    block_rows, block_columns = -(-jpeg.rows // block), -(-jpeg.columns // block)
    samples = _decode_rows(jpeg, (block_rows + 1) * block)
    picture, extra = samples[: jpeg.rows], samples[-block:]
    interval = int.from_bytes(jpeg.segments.get(RESTART_INTERVAL, b""))
    grey = 2 ** (jpeg.precision - 1)
    if interval or (extra == grey).all():
        _check_markers(jpeg, (block_rows * block_columns - 1) // interval if interval else 0)
        # A picture may truly end in mid-grey; then further data changes nothing in it.
        may_be_short = not interval or (picture[-1, -1] == grey).all()
        if may_be_short and not np.array_equal(picture, _decode_rows(jpeg, jpeg.rows, FILLER)):
            raise truncated("its JPEG stream ends early")
        return picture
    if jpeg.is_lossless:
        predictor, _, point_transform = jpeg.segments[SCAN][-3:]
        differences = _undo_prediction(samples[-2:] >> point_transform, predictor)
        # The extra row may overflow its word, which leaves only the lower bits true.
        differences %= 2 ** (8 * samples.itemsize - point_transform - 1)
        is_long = len(np.unique(differences[PADDING:])) > 1
    else:
        is_long = bool((extra[:, block * PADDING :] != grey).any())
    if is_long:
        raise damaged("its JPEG stream does not end where its picture does")
    return picture


def _check_markers(jpeg: Jpeg, restarts: int) -> None:
    """libjpeg takes a stray marker for the end of the data."""
    stream = np.frombuffer(jpeg.data, np.uint8)[jpeg.scan_at : jpeg.end_at]
    after_ff = stream[1:][stream[:-1] == 0xFF]
    markers = after_ff[(after_ff != 0) & (after_ff != 0xFF)].astype(int)
    # Colour may come in a scan for each component, with markers between them.
    in_order = np.array_equal(markers[:restarts], 0xD0 + np.arange(restarts) % 8)
    if not in_order or (jpeg.components == 1 and markers.size > restarts + bool(restarts)):
        raise damaged("its JPEG stream has a marker missing or out of place")


def _decode_rows(jpeg: Jpeg, rows: int, more: bytes = b"") -> Pixels:
    from imagecodecs import jpeg8_decode

    data = memoryview(jpeg.data)
    parts = (data[: jpeg.rows_at], rows.to_bytes(2), data[jpeg.rows_at + 2 : jpeg.end_at])
    space = "RGB" if jpeg.components == 3 else None
    padded = b"".join((*parts, more, END))
    return np.asarray(jpeg8_decode(padded, colorspace=space, outcolorspace=space))


def _undo_prediction(two_rows: Pixels, predictor: int) -> Pixels:
    """The differences that were coded for the second row's first component (T.81 table H.1)."""
    above, row = np.atleast_3d(two_rows)[..., 0].astype(np.int32)
    a, b, c = row[:-1], above[1:], above[:-1]
    predictions = (a, b, c, a + b - c, a + (b - c) // 2, b + (a - c) // 2, (a + b) // 2)
    differences: Pixels = row[1:] - predictions[predictor - 1]
    return differences
