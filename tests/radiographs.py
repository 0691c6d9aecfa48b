"""Synthetic radiographs, and the files they are saved in, for every package's tests."""

import hashlib
import io

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.encaps import encapsulate


def chest(seed=0, rows=512, columns=512, *, bits=8):
    """A chest-like picture, bone bright. Each seed gives other pixels. It fools no reader."""
    random = np.random.default_rng(seed)
    y, x = np.ogrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
    y = (y + random.uniform(-0.05, 0.05)).astype(np.float32)
    x = (x + random.uniform(-0.05, 0.05)).astype(np.float32)

    def organ(centre_x, centre_y, width, height):
        reach = ((x - centre_x) / width) ** 2 + ((y - centre_y) / height) ** 2
        return 0.5 - 0.5 * np.tanh(4 * (reach - 1))

    heart = organ(0.15, 0.3, 0.3, 0.28)
    lungs = (organ(-0.38, -0.05, 0.28, 0.6) + organ(0.38, -0.05, 0.28, 0.6)) * (1 - heart)
    ribs = np.sin(random.uniform(22, 28) * (y - 0.5 * x**2)) * lungs
    picture = 0.04 + 0.66 * organ(0, 0.25, 0.88, 1.3) - 0.42 * lungs + 0.06 * ribs
    picture += 0.22 * organ(0, 0, 0.1, 2) + 0.05 * heart
    picture += 0.008 * random.standard_normal((rows, columns), np.float32)
    levels = np.rint(picture.clip(0, 1) * (2**bits - 1))
    return levels.astype(np.uint8 if bits <= 8 else np.uint16)


def image_bytes(pixels=None, format="PNG", **options):
    """`pixels` saved by Pillow as PNG, JPEG, TIFF, BMP or WEBP."""
    file = io.BytesIO()
    Image.fromarray(chest() if pixels is None else pixels).save(file, format, **options)
    return file.getvalue()


def png_bytes(pixels=None, **options):
    return image_bytes(pixels, "PNG", **{"compress_level": 1, **options})


def _lossless_jpeg(pixels, bits):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, bitspersample=bits)


def _lossy_jpeg(pixels, bits):
    return imagecodecs.jpeg8_encode(pixels, 95, bitspersample=bits)


def _jpeg_2000(pixels, bits, level=None):
    return imagecodecs.jpeg2k_encode(
        pixels, level, codecformat="j2k", bitspersample=bits, reversible=level is None
    )


ENCODERS = {
    uid.JPEGBaseline8Bit: _lossy_jpeg,
    uid.JPEGExtended12Bit: _lossy_jpeg,
    uid.JPEGLossless: _lossless_jpeg,
    uid.JPEGLosslessSV1: _lossless_jpeg,
    uid.JPEGLSLossless: lambda pixels, bits: imagecodecs.jpegls_encode(pixels),
    uid.JPEGLSNearLossless: lambda pixels, bits: imagecodecs.jpegls_encode(pixels, 1),
    uid.JPEG2000Lossless: _jpeg_2000,
    uid.JPEG2000: lambda pixels, bits: _jpeg_2000(pixels, bits, level=60),
    **dict.fromkeys(
        (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
        lambda pixels, bits: imagecodecs.htj2k_encode(pixels, reversible=True),
    ),
}


def dicom_dataset(pixels=None, *, syntax=uid.ExplicitVRLittleEndian, **tags):
    """An adult's PA chest as a DX object. `tags` are DICOM keywords; None removes one.

    The UIDs follow from the pixels, so the same call gives the same bytes.
    """
    pixels = chest() if pixels is None else pixels
    syntax = uid.UID(syntax)
    digest = hashlib.sha256(pixels.tobytes()).hexdigest()
    bits = tags.get("BitsStored") or 8 * pixels.itemsize
    colour = pixels.ndim == 3
    defaults = {
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[digest, "instance"]),
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[digest, "series"]),
        "StudyInstanceUID": uid.generate_uid(entropy_srcs=[digest, "study"]),
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": "Example^Patient",
        "PatientID": "PID-0001",
        "PatientBirthDate": "19700101",
        "PatientSex": "F",
        "StudyDate": "20240315",
        "StudyTime": "101500",
        "StudyID": "1",
        "AccessionNumber": "ACC-0001",
        "ReferringPhysicianName": "",
        "SeriesNumber": 1,
        "InstanceNumber": 1,
        "Modality": "DX",
        "BodyPartExamined": "CHEST",
        "ViewPosition": "PA",
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "SamplesPerPixel": 3 if colour else 1,
        "PlanarConfiguration": 0 if colour else None,
        "PhotometricInterpretation": "RGB" if colour else "MONOCHROME2",
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
    }
    if syntax in ENCODERS:
        defaults["PixelData"] = encapsulate([bytes(ENCODERS[syntax](pixels, bits))])
    else:
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        defaults["PixelData"] = pixels.astype(pixels.dtype.newbyteorder(order)).tobytes()

    dataset = Dataset()
    dataset.update({key: value for key, value in (defaults | tags).items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    if "PixelData" in dataset:
        words = pixels.itemsize > 1 and syntax not in ENCODERS
        dataset["PixelData"].VR = "OW" if words else "OB"
        dataset["PixelData"].is_undefined_length = syntax in ENCODERS
    if syntax == uid.RLELossless:
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.compress(syntax, encoding_plugin="pydicom", generate_instance_uid=False)
    return dataset


def dataset_bytes(dataset):
    file = io.BytesIO()
    dcmwrite(file, dataset, enforce_file_format=True)
    return file.getvalue()


def dicom_bytes(pixels=None, *, syntax=uid.ExplicitVRLittleEndian, **tags):
    """`dicom_dataset` as a file."""
    return dataset_bytes(dicom_dataset(pixels, syntax=syntax, **tags))
