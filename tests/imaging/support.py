"""What the imaging tests share."""

import cv2
import numpy as np
import pytest
from pydicom import DataElement, Dataset
from pydicom.encaps import encapsulate, get_frame

from cxr_triage.imaging import ImageError, read_radiograph
from tests.radiographs import dataset_bytes, dicom_bytes, dicom_dataset

# Shows 12-bit values from black to white.
FULL_WINDOW = {"BitsStored": 12, "WindowCenter": 2048, "WindowWidth": 4096}


def shown(pixels, **tags):
    return read_radiograph(dicom_bytes(pixels, **tags)).pixels


def gap(one, other):
    """Each pixel's difference in grey levels."""
    assert one.shape == other.shape
    return np.abs(one.astype(float) - other)


def network_input(pixels):
    return cv2.resize(pixels, (224, 224), interpolation=cv2.INTER_AREA)


def refusal(data):
    with pytest.raises(ImageError) as caught:
        read_radiograph(data)
    assert 400 <= caught.value.status < 500
    return caught.value


def lut_sequence(entries, first=0, bits=16, *, dtype="<u2"):
    item = Dataset()
    descriptor = [len(entries) % 2**16, first, bits]
    item.add(DataElement("LUTDescriptor", "SS" if first < 0 else "US", descriptor))
    item.add(DataElement("LUTData", "OW", np.rint(entries).astype(dtype).tobytes()))
    return [item]


def with_stream(change, pixels, syntax, **tags):
    """A well-formed DICOM file whose compressed stream went through `change`."""
    dataset = dicom_dataset(pixels, syntax=syntax, **tags)
    stream = get_frame(dataset.PixelData, 0, number_of_frames=1)
    dataset.PixelData = encapsulate([bytes(change(stream))])
    return dataset_bytes(dataset)
