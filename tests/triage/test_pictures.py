"""Framing, and the overlay that must land where the network looked."""

import cv2
import numpy as np
import pytest

from cxr_triage.triage import preprocessing, render_overlay
from cxr_triage.triage.preprocessing import frame_picture
from cxr_triage.triage.saliency import grad_cam_plus_plus, render_heat_map
from tests.radiographs import chest


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_border_does_not_reach_the_network(grey):
    pixels = chest()[100:400, 100:400]
    bordered = frame_picture(np.pad(pixels, ((30, 70), (100, 0)), constant_values=grey))
    assert np.array_equal(bordered.pixels, frame_picture(pixels).pixels)
    assert bordered.extent == (0.25, 0.075, 1, 0.825)


def find_plain_extent(pixels):
    def span(lines, axis):
        deviations = lines.std(axis=axis)
        content = np.flatnonzero(deviations >= preprocessing.BORDER_FLATNESS)
        most = int(deviations.size * preprocessing.MAX_BORDER_SHARE)
        return min(content[0], most), max(content[-1] + 1, deviations.size - most)

    rows, columns = pixels.shape
    step = max(1, min(rows, columns) // 112)
    top, bottom = span(pixels[:, ::step], 1)
    left, right = span(pixels[top:bottom:step], 0)
    top, bottom = span(pixels[:, left:right:step], 1)
    return left / columns, top / rows, right / columns, bottom / rows


def test_borders_of_any_grain_are_trimmed_as_the_plain_deviation_would():
    chance, picture, extents = np.random.default_rng(0), chest(), set()
    for _ in range(40):
        pixels = picture.copy()
        for side in chance.permutation(4)[: chance.integers(5)]:
            border = np.rot90(pixels, side)[: chance.integers(200)]
            grain = chance.normal(chance.uniform(0, 255), chance.uniform(1.5, 3), border.shape)
            border[:] = grain.clip(0, 255)
        assert frame_picture(pixels).extent == find_plain_extent(pixels)
        extents.add(find_plain_extent(pixels))
    assert len(extents) > 15


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (130, 900), (700, 500)])
def test_any_shape_is_framed(shape):
    assert frame_picture(chest(0, *shape)).pixels.shape == (224, 224)


def test_a_flat_map_has_no_heat():
    assert not grad_cam_plus_plus(np.ones((4, 7, 7), np.float32), np.ones(4, np.float32)).any()


def test_heat_lands_inside_the_framed_part():
    saliency = np.zeros((5, 5), np.float32)
    saliency[0, 4] = 1
    heat = render_heat_map(saliency, (0, 0.5, 0.5, 1), (200, 100))
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert 100 <= row < 120 and 40 <= column < 50
    assert not heat[:100].any() and not heat[:, 50:].any()


def test_the_overlay_keeps_the_radiographs_proportions():
    png = render_overlay(chest(0, 900, 450), np.eye(7, dtype=np.float32), (0, 0, 1, 1))
    assert cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR).shape == (512, 256, 3)
