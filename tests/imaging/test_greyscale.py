"""Stored values become what a reader sees."""

import io

import cv2
import numpy as np
import pytest
from pydicom import DataElement, dcmread, uid
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from cxr_triage.imaging import read_full_depth, read_radiograph
from tests.imaging.support import FULL_WINDOW, gap, lut_sequence, shown
from tests.radiographs import chest, dataset_bytes, dicom_bytes, dicom_dataset

STORED = chest(rows=300, columns=260, bits=12)
EXPECTED = STORED / 4095 * 255
SIGNED = STORED.astype(np.int16) - 2048
RAMP = np.linspace(0, 1, 4096)
WINDOW = {"BitsStored": 12, "WindowCenter": 1800, "WindowWidth": 2200}
PIPELINES = {
    "window": WINDOW,
    "monochrome1": WINDOW | {"PhotometricInterpretation": "MONOCHROME1"},
    "several windows": WINDOW | {"WindowCenter": [1800, 900], "WindowWidth": [2200, 500]},
    "sigmoid": WINDOW | {"VOILUTFunction": "SIGMOID"},
    "linear exact": WINDOW | {"VOILUTFunction": "LINEAR_EXACT"},
    "rescale": WINDOW | {"RescaleSlope": 1.5, "RescaleIntercept": -1000},
    "falling rescale": WINDOW | {"RescaleSlope": -1, "RescaleIntercept": 4095},
    "modality lut": WINDOW | {"ModalityLUTSequence": lut_sequence(RAMP**2 * 4095)},
    "voi lut": WINDOW | {"VOILUTSequence": lut_sequence(RAMP[::2] ** 0.6 * 65535, first=500)},
}


def render_plainly(data):
    """pydicom's own functions, in floating point, at full size."""
    dataset = dcmread(io.BytesIO(data))
    values = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
    ends = np.array([-(10**6), 10**6] if "VOILUTSequence" in dataset else [-1e5, 1e5])
    with np.errstate(over="ignore"):
        black, white = apply_voi_lut(ends, dataset).astype(float)
    picture = (values - black) / (white - black) * 255
    return 255 - picture if dataset.PhotometricInterpretation == "MONOCHROME1" else picture


@pytest.mark.parametrize("name", PIPELINES)
def test_fast_path_equals_plain_pydicom(name):
    data = dicom_bytes(chest(rows=1800, columns=1764, bits=12), **PIPELINES[name])
    plain = cv2.resize(render_plainly(data), (441, 450), interpolation=cv2.INTER_AREA)
    assert gap(read_radiograph(data).pixels, plain).max() < 1.25


@pytest.mark.parametrize("tags", [*PIPELINES.values(), {}])
def test_full_depth_in_its_window_is_the_same_picture(tags):
    data = dicom_bytes(STORED, **tags)
    pixels, centre, width = read_full_depth(data)
    assert pixels.dtype == np.uint16
    windowed = np.clip((pixels - centre) / width + 0.5, 0, 1) * 255
    assert gap(read_radiograph(data).pixels, windowed).max() < 0.7


def test_full_depth_keeps_the_size_and_every_value_outside_the_window():
    stored = chest(rows=1001, columns=903, bits=12)
    data = dicom_bytes(stored, syntax=uid.JPEG2000Lossless, **PIPELINES["monochrome1"])
    pixels = read_full_depth(data).pixels
    assert np.array_equal(np.rint(pixels / 65535 * 4095), 4095 - stored)


@pytest.mark.parametrize(
    "tags",
    [
        {"PhotometricInterpretation": "MONOCHROME1"},
        {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
        {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "IDENTITY"},
        {"PresentationLUTShape": "INVERSE"},
        {"PresentationLUTSequence": lut_sequence(65535 - RAMP * 65535)},
        {
            "PhotometricInterpretation": "MONOCHROME1",
            "PresentationLUTSequence": lut_sequence(65535 - RAMP * 65535),
        },
        {
            "PhotometricInterpretation": "MONOCHROME1",
            "PresentationLUTSequence": lut_sequence(RAMP * 65535),
        },
    ],
)
def test_inverts_exactly_once(tags):
    assert gap(shown(4095 - STORED, **FULL_WINDOW, **tags), EXPECTED).max() < 0.6


def test_presentation_lut_follows_the_window():
    lut = lut_sequence(RAMP[::4] ** 2 * 4095, bits=12)
    expected = shown(STORED, **WINDOW).astype(float) ** 2 / 255
    assert gap(shown(STORED, **WINDOW, PresentationLUTSequence=lut), expected).max() < 2


@pytest.mark.parametrize("dtype", ["u1", "<u2"])
def test_8_bit_voi_lut_of_more_than_256_entries(dtype):
    lut = lut_sequence(RAMP * 255, bits=8, dtype=dtype)
    assert gap(shown(STORED, BitsStored=12, VOILUTSequence=lut), EXPECTED).max() < 0.6


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_voi_lut_that_starts_below_zero(syntax):
    lut = lut_sequence(RAMP * 65535, first=-2048)
    picture = shown(SIGNED, syntax=syntax, BitsStored=12, VOILUTSequence=lut)
    assert gap(picture, EXPECTED).max() < 0.6


def test_voi_lut_of_65536_entries_that_overstates_its_depth():
    lut = lut_sequence(np.arange(65536) // 16, bits=16)
    assert gap(shown(STORED * 16, VOILUTSequence=lut), EXPECTED).max() < 0.6


@pytest.mark.parametrize(("stored", "centre"), [(STORED, 2048), (SIGNED, 0)])
def test_stray_bits_above_bits_stored_are_ignored(stored, centre):
    stray = np.random.default_rng(0).integers(0, 16, stored.shape, np.uint16) << 12
    pixels = (stored.view(np.uint16) & 0xFFF | stray).view(stored.dtype)
    assert gap(shown(pixels, **FULL_WINDOW | {"WindowCenter": centre}), EXPECTED).max() < 0.6


def test_values_at_the_top_of_their_word():
    assert gap(shown(STORED << 4, **FULL_WINDOW, HighBit=15), EXPECTED).max() < 0.6


def test_8_bit_image_keeps_its_values():
    dim = chest() // 2 + 20
    assert np.array_equal(shown(dim), dim)
    assert np.array_equal(shown(255 - dim, PhotometricInterpretation="MONOCHROME1"), dim)


def test_without_a_window_the_range_is_the_pictures_own():
    picture = shown(STORED)
    assert (picture.min(), picture.max()) == (0, 255)
    assert np.mean((picture == 0) | (picture == 255)) < 0.015
    assert gap(shown(STORED * 9 + 5000), picture).max() <= 1
    assert gap(shown(SIGNED), picture).max() <= 1


@pytest.mark.parametrize(("centre", "width"), [(0, 0), (128, 1), (32768, 65536), (40, 80)])
def test_window_meant_for_other_pixels_is_ignored(centre, width):
    assert np.array_equal(shown(STORED, WindowCenter=centre, WindowWidth=width), shown(STORED))


def test_window_with_a_decimal_comma():
    data = dicom_bytes(STORED, **WINDOW).replace(b"1800.0", b"1800,0")
    assert b"1800,0" in data
    assert np.array_equal(read_radiograph(data).pixels, shown(STORED, **WINDOW))


def test_hot_pixels_and_lettering_do_not_set_the_range():
    marked = STORED.copy()
    marked[::31, ::29] = np.random.default_rng(0).integers(9000, 65535, marked[::31, ::29].shape)
    ink = cv2.putText(np.zeros(STORED.shape, np.uint8), "L AP", (5, 30), 0, 1, 255, 2, cv2.LINE_AA)
    marked = np.maximum(marked, ink.astype(np.uint16) * 257)
    clean = marked == STORED
    assert gap(shown(marked), shown(STORED))[clean].max() <= 3


@pytest.mark.parametrize("border", [0, 65535])
def test_undeclared_border_does_not_set_the_range(border):
    framed = np.pad(STORED + 20000, 60, constant_values=border)
    assert gap(shown(framed)[60:-60, 60:-60], shown(STORED)).max() <= 4


def surround(pixels, width):
    """`pixels` inside a border of noise that is brighter than any of them."""
    shape = np.add(pixels.shape, 2 * width)
    framed = np.random.default_rng(0).integers(5000, 6000, shape, np.uint16)
    framed[width:-width, width:-width] = pixels
    return framed


def assert_only_the_inside_shows(picture, width):
    inside = np.s_[width:-width, width:-width]
    assert gap(picture[inside], shown(STORED)).max() <= 4
    assert picture.sum() == picture[inside].sum()


def test_padding_is_black_and_does_not_set_the_range():
    dataset = dicom_dataset(surround(STORED, 40))
    dataset.add(DataElement("PixelPaddingValue", "US", 6000))
    dataset.add(DataElement("PixelPaddingRangeLimit", "US", 5000))
    assert_only_the_inside_shows(read_radiograph(dataset_bytes(dataset)).pixels, 40)
    assert read_full_depth(dataset_bytes(dataset)).pixels[:40].max() == 0


def rectangle(left, right, upper, lower):
    return {
        "ShutterShape": "RECTANGULAR",
        "ShutterLeftVerticalEdge": left,
        "ShutterRightVerticalEdge": right,
        "ShutterUpperHorizontalEdge": upper,
        "ShutterLowerHorizontalEdge": lower,
    }


@pytest.mark.parametrize(
    "shutter",
    [
        rectangle(41, 300, 41, 340),
        {
            "ShutterShape": "POLYGONAL",
            "VerticesOfThePolygonalShutter": [41, 41, 41, 300, 340, 300, 340, 41],
        },
    ],
)
def test_shutter_is_black_and_does_not_set_the_range(shutter):
    assert_only_the_inside_shows(shown(surround(STORED, 40), **shutter), 40)


def test_circular_shutter_on_a_reduced_picture():
    circle = {"CenterOfCircularShutter": [400, 600], "RadiusOfCircularShutter": 300}
    picture = shown(np.full((1000, 1000), 200, np.uint8), ShutterShape="CIRCULAR", **circle)
    rows, columns = np.nonzero(picture)
    assert (rows.mean(), columns.mean()) == pytest.approx((199.25, 299.25), abs=0.3)
    assert rows.size == pytest.approx(np.pi * 150**2, rel=0.01)


def test_shutter_that_would_hide_everything_is_ignored():
    assert np.array_equal(shown(STORED, **rectangle(0, 0, 0, 0)), shown(STORED))


@pytest.mark.parametrize("value", [0, 1000, 2048])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGExtended12Bit])
def test_flat_picture_stays_flat(value, syntax):
    picture = shown(np.full((200, 200), value, np.uint16), syntax=syntax, BitsStored=12)
    assert picture.min() == picture.max()
