"""Bytes to a radiograph, told by content."""

import io

import cv2
import numpy as np

from cxr_triage.imaging.errors import ImageError
from cxr_triage.imaging.radiograph import Header, Radiograph


def read_header(data: bytes) -> Header:
    if data[128:132] != b"DICM":
        return Header()
    from pydicom import dcmread

    dataset = dcmread(io.BytesIO(data), stop_before_pixels=True)
    return Header(
        sop_class_uid=dataset.get("SOPClassUID"),
        sop_instance_uid=dataset.get("SOPInstanceUID"),
        series_instance_uid=dataset.get("SeriesInstanceUID"),
        study_instance_uid=dataset.get("StudyInstanceUID"),
        accession_number=dataset.get("AccessionNumber"),
        patient_id=dataset.get("PatientID"),
        modality=dataset.get("Modality"),
        body_part=dataset.get("BodyPartExamined"),
        view_position=dataset.get("ViewPosition"),
    )


def read_radiograph(data: bytes) -> Radiograph:
    if not data:
        raise ImageError("empty_file", "The file is empty.")
    try:
        if data[128:132] == b"DICM":
            from pydicom import dcmread

            dataset = dcmread(io.BytesIO(data))
            pixels, media_type = dataset.pixel_array, "application/dicom"
            if pixels.dtype != np.uint8:
                pixels = cv2.normalize(pixels, pixels, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
            if dataset.PhotometricInterpretation == "MONOCHROME1":
                pixels = 255 - pixels
        else:
            from PIL import Image

            image = Image.open(io.BytesIO(data))
            pixels, media_type = np.asarray(image.convert("L")), Image.MIME[image.format or ""]
    except Exception:
        raise ImageError("not_an_image", "The file is not an image that can be read.") from None
    rows, columns = pixels.shape
    factor = max(1, min(rows, columns) // 448)
    pixels = cv2.resize(pixels, (columns // factor, rows // factor), interpolation=cv2.INTER_AREA)
    return Radiograph(pixels, rows, columns, media_type, header=read_header(data))
