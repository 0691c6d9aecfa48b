import cv2
import numpy as np
import pytest

from cxr_triage.imaging import frame, read_radiograph
from cxr_triage.triage.preprocessing import frame_picture
from tests.radiographs import dicom_bytes


@pytest.mark.parametrize("shape", [(300, 200), (881, 903), (1955, 1841), (3601, 3527)])
def test_rendering_in_strips_gives_the_pixels_of_rendering_whole(shape, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 2**16, shape, np.uint16)
    data = dicom_bytes(pixels, WindowCenter=30_000, WindowWidth=40_000)
    monkeypatch.setattr(frame, "STRIP_PIXELS", 2**40)
    whole = read_radiograph(data).pixels
    for strip_pixels in (1, 100_003, 2**20):
        monkeypatch.setattr(frame, "STRIP_PIXELS", strip_pixels)
        assert np.array_equal(read_radiograph(data).pixels, whole)


def test_the_networks_input_does_not_depend_on_opencvs_threads(request):
    pixels = np.random.default_rng(0).integers(0, 2**16, (1955, 1841), np.uint16)
    data, before = dicom_bytes(pixels, WindowCenter=30_000, WindowWidth=40_000), cv2.getNumThreads()
    request.addfinalizer(lambda: cv2.setNumThreads(before))

    def frame_on(threads):
        cv2.setNumThreads(threads)
        return frame_picture(read_radiograph(data).pixels).pixels

    assert np.array_equal(frame_on(1), frame_on(4))
