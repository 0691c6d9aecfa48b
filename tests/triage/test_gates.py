from dataclasses import replace

import cv2
import numpy as np
import pytest

from cxr_triage.imaging import Header, read_file, read_radiograph
from cxr_triage.triage.gates import check_header
from tests.radiographs import png_bytes
from tests.real import pydicom_sample


def gate(triage, radiograph):
    decision = triage.assess(radiograph).decision
    if decision.leaning is not None:
        return None
    assert (decision.decision, decision.label, decision.distances) == ("refer", None, None)
    assert decision.reasons[0].next_step
    return decision.reasons[0].code


def as_png(pixels):
    return read_radiograph(png_bytes(np.ascontiguousarray(pixels)))


@pytest.mark.parametrize(
    ("facts", "code"),
    [
        ({}, None),
        ({"modality": "DX", "body_part": "Thorax", "view_position": "PA", "age_years": 40}, None),
        ({"body_part": "PORT CHEST"}, None),
        ({"view_position": "PA AND LAT"}, None),
        ({"modality": "US"}, "not_a_radiograph"),
        ({"body_part": "l-spine"}, "other_body_part"),
        ({"view_position": "LL"}, "lateral_view"),
        ({"view_position": "lateral"}, "lateral_view"),
        ({"age_years": 0}, "child"),
        ({"for_processing": True}, "for_processing"),
    ],
)
def test_the_header_decides_only_where_it_speaks(facts, code):
    reason = check_header(Header(**facts))
    assert (reason and reason.code) == code


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda pixels: pixels, None),
        (np.fliplr, None),
        (lambda pixels: np.pad(pixels, 60), None),
        (lambda pixels: 255 - pixels, "inverted"),
        (np.rot90, "rotated"),
        (lambda pixels: np.rot90(pixels, 2), "rotated"),
        (lambda pixels: np.rot90(pixels, 3), "rotated"),
        (np.zeros_like, "blank"),
        (lambda pixels: pixels // 16, "badly_exposed"),
        (lambda pixels: cv2.add(pixels, 100), "badly_exposed"),
        (lambda pixels: pixels[::8, ::8], "too_small"),
        (lambda pixels: cv2.applyColorMap(pixels, cv2.COLORMAP_JET), "not_a_radiograph"),
    ],
)
def test_the_pixels_decide_without_a_header(shipped, real_chest, change, code):
    assert gate(shipped, as_png(change(real_chest.pixels))) == code


@pytest.mark.parametrize(
    "name",
    [
        "RG3_UNCR.dcm",
        "693_UNCR.dcm",
        "MR2_UNCR.dcm",
        "US1_UNCR.dcm",
        "JPGLosslessP14SV1_1s_1f_8b.dcm",
    ],
)
def test_other_examinations_are_turned_away_on_their_pixels_alone(shipped, name):
    picture = replace(read_file(pydicom_sample(name)), header=Header(), coloured_share=0)
    assert gate(shipped, picture) is not None


def test_a_page_and_noise_are_turned_away(shipped):
    page = np.full((800, 600), 245, np.uint8)
    for line in range(60, 760, 24):
        cv2.putText(page, "Request form for a chest radiograph", (30, line), 0, 0.8, (20,), 2)
    noise = np.random.default_rng(0).integers(0, 256, (300, 300), np.uint8)
    assert gate(shipped, as_png(page)) and gate(shipped, as_png(noise))
