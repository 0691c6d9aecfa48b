"""Whatever the bytes, the answer is a picture or an ImageError that names the cause."""

import io
import random
import struct
import tracemalloc
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from cxr_triage.imaging import (
    MAX_FILE_BYTES,
    MAX_PIXELS,
    TRANSFER_SYNTAXES,
    ImageError,
    read_full_depth,
    read_header,
    read_radiograph,
)
from tests.imaging.support import FULL_WINDOW, lut_sequence, refusal, with_stream
from tests.radiographs import ENCODERS, chest, dicom_bytes, image_bytes, png_bytes

GREY = chest(rows=256, columns=240)
DEEP = chest(rows=256, columns=240, bits=12)
COMPRESSED = [*ENCODERS, uid.RLELossless]
FORMATS = ["PNG", "JPEG", "TIFF", "BMP", "WEBP"]
INCOMPLETE = {"truncated_pixel_data", "damaged_pixel_data"}


def image_for(syntax):
    if syntax == uid.JPEGBaseline8Bit:
        return {"pixels": GREY, "syntax": syntax}
    return {"pixels": DEEP, "syntax": syntax, **FULL_WINDOW}


def several_frames(format):
    file = io.BytesIO()
    Image.fromarray(GREY).save(file, format, save_all=True, append_images=[Image.fromarray(~GREY)])
    return file.getvalue()


def png_claiming(rows, columns, pixels=GREY):
    data = bytearray(png_bytes(pixels))
    data[16:24] = struct.pack(">II", columns, rows)
    data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
    return bytes(data)


def deflated(dataset):
    whole = dicom_bytes(GREY, syntax=uid.DeflatedExplicitVRLittleEndian)
    return whole[: 144 + int.from_bytes(whole[140:144], "little")] + zlib.compress(dataset, 1, -15)


def bare_dataset(**tags):
    whole = dicom_bytes(GREY, **tags)
    return whole[144 + int.from_bytes(whole[140:144], "little") :]


BAD_FILES = [
    ("empty_file", lambda: b""),
    ("not_an_image", lambda: b"BMI,age\n24,51\n" * 20),
    ("not_an_image", lambda: b"%PDF-1.7" + bytes(500)),
    ("not_an_image", lambda: bytes(4096)),
    ("no_pixel_data", lambda: dicom_bytes(GREY, PixelData=None)),
    ("no_pixel_data", lambda: dicom_bytes(GREY, PixelData=b"")),
    ("truncated_pixel_data", lambda: dicom_bytes(GREY)[:501]),
    ("truncated_pixel_data", lambda: dicom_bytes(GREY, Rows=257)),
    ("damaged_pixel_data", lambda: dicom_bytes(GREY, Columns=239)),
    ("damaged_pixel_data", lambda: dicom_bytes(DEEP, BitsAllocated=8)),
    ("damaged_pixel_data", lambda: dicom_bytes(DEEP, syntax=uid.JPEGLossless, BitsAllocated=8)),
    ("damaged_pixel_data", lambda: png_claiming(300, 240)),
    ("damaged_header", lambda: dicom_bytes(GREY, Rows=0)),
    ("damaged_header", lambda: dicom_bytes(GREY, PhotometricInterpretation=None)),
    ("multi_frame", lambda: dicom_bytes(GREY, NumberOfFrames=2)),
    ("multi_frame", lambda: several_frames("TIFF")),
    ("multi_frame", lambda: several_frames("PNG")),
    ("multi_frame", lambda: several_frames("WEBP")),
    ("unsupported_pixel_format", lambda: dicom_bytes(GREY.astype(np.uint32))),
    ("unsupported_pixel_format", lambda: dicom_bytes(GREY, PhotometricInterpretation="CMYK")),
    (
        "unsupported_transfer_syntax",
        lambda: dicom_bytes(GREY, syntax=uid.JPEGLSLossless).replace(b".1.2.4.80", b".1.2.4.94"),
    ),
    ("image_too_large", lambda: dicom_bytes(GREY, Rows=20000, Columns=20000)),
    ("image_too_large", lambda: png_claiming(8000, 8000, np.dstack([GREY] * 4))),
    ("image_too_large", lambda: png_claiming(50000, 50000)),
    (
        "image_too_large",
        lambda: image_bytes(GREY, "JPEG").replace(b"\x08\x01\0\0\xf0", b"\x08\x70\0\x70\0"),
    ),
    ("header_too_large", lambda: dicom_bytes(GREY, PixelData=None) + bytes(2**21)),
]


@pytest.mark.parametrize(("code", "build"), BAD_FILES)
def test_each_kind_has_its_code(code, build):
    assert refusal(build()).code == code


def test_file_past_the_size_limit():
    error = refusal(bytes(MAX_FILE_BYTES + 1))
    assert (error.code, error.status) == ("file_too_large", 413)


def test_limits_are_above_a_modern_detector():
    assert MAX_PIXELS >= 2 * 5000 * 5000
    assert MAX_FILE_BYTES >= 2 * 5000 * 5000 * 2


@pytest.mark.parametrize("share", [0.2, 0.6, 0.98])
def test_file_cut_short(share):
    files = [dicom_bytes(**image_for(syntax)) for syntax in TRANSFER_SYNTAXES]
    for data in files + [image_bytes(GREY, format) for format in FORMATS]:
        assert refusal(data[: int(len(data) * share)]).code == "truncated_pixel_data"


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.97])
@pytest.mark.parametrize("syntax", COMPRESSED)
def test_short_stream_in_a_whole_file(syntax, share, ending):
    data = with_stream(lambda s: s[: int(len(s) * share)] + ending, **image_for(syntax))
    assert refusal(data).code in INCOMPLETE


@pytest.mark.parametrize("syntax", COMPRESSED)
def test_stream_that_lost_its_middle(syntax):
    data = with_stream(lambda s: s[: len(s) // 3] + s[len(s) // 2 :], **image_for(syntax))
    assert refusal(data).code in INCOMPLETE


@pytest.mark.parametrize("syntax", COMPRESSED)
def test_stream_with_a_block_zeroed(syntax):
    def overwrite(stream):
        start, size = len(stream) // 2, len(stream) // 4
        return stream[:start] + bytes(size) + stream[start + size :]

    assert refusal(with_stream(overwrite, **image_for(syntax))).code in INCOMPLETE


@pytest.mark.parametrize("syntax", COMPRESSED)
@pytest.mark.parametrize("rows", [128, 512])
def test_stream_that_disagrees_with_the_header(syntax, rows):
    tag = b"\x28\0\x10\0US\2\0"
    data = dicom_bytes(**image_for(syntax)).replace(tag + b"\0\1", tag + rows.to_bytes(2, "little"))
    assert refusal(data).code in INCOMPLETE


@pytest.mark.parametrize("marker", [b"\xff\xd3", b"\xff\xd9"])
@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless])
def test_stray_marker_does_not_leave_the_rest_grey(syntax, marker):
    data = with_stream(lambda s: s[:3000] + marker + s[3002:], **image_for(syntax))
    assert refusal(data).code in INCOMPLETE


def test_short_jpeg_2000_is_noticed_when_decoded_at_reduced_size():
    def cut(stream):
        length_at = stream.index(b"\xff\x90\0\x0a") + 6
        return stream[:length_at] + bytes(4) + stream[length_at + 4 : 3000] + b"\xff\xd9"

    data = with_stream(cut, chest(rows=900, columns=900), uid.JPEG2000Lossless)
    assert refusal(data).code in INCOMPLETE


@pytest.mark.parametrize(
    "build",
    [
        lambda: deflated(bare_dataset() + bytes(100 * 2**20)),
        lambda: deflated(b"\x09\0\x10\x10OB\0\0\0\0\0\x06" + bytes(100 * 2**20)),
        lambda: with_stream(lambda s: s[:64] + b"\x81\0" * 2**20, GREY, uid.RLELossless),
    ],
)
def test_bombs_do_not_go_off(build):
    data = build()
    tracemalloc.start()
    try:
        refusal(data)
        assert tracemalloc.get_traced_memory()[1] < 32 * 2**20
    finally:
        tracemalloc.stop()


def mutate(data, chance):
    mutant = bytearray(data)
    for _ in range(chance.choice([1, 2, 8])):
        # Most structure is near the start.
        at = chance.randrange(min(len(mutant), chance.choice([200, 1500, len(mutant)])))
        new = chance.choice([b"", b"\0\0", b"\xff" * 4, chance.randbytes(1), chance.randbytes(4)])
        mutant[at : at + (len(new) or chance.randrange(9))] = new
    return bytes(mutant)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", [*TRANSFER_SYNTAXES, *FORMATS])
def test_no_other_exception_escapes(form):
    if form in FORMATS:
        data = image_bytes(GREY[::4, ::4], form)
    else:
        image = image_for(form)
        image["pixels"] = image["pixels"][::4, ::4].copy()
        data = dicom_bytes(**image, VOILUTSequence=lut_sequence(np.arange(64) * 1000))
    chance, refused = random.Random(form), 0
    for _ in range(80):
        mutant = mutate(data, chance)
        with suppress(ImageError):
            read_header(mutant)
        try:
            radiograph = read_radiograph(mutant)
        except ImageError as error:
            assert 400 <= error.status < 500
            refused += 1
        else:
            assert (radiograph.pixels.dtype, radiograph.pixels.ndim) == (np.uint8, 2)
            assert read_full_depth(mutant).pixels.shape == (radiograph.rows, radiograph.columns)
    assert refused
