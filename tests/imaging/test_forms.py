"""One radiograph gives one picture, in whatever form it is saved."""

import csv
import io
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps
from pydicom import DataElement, dcmwrite, uid
from pydicom.encaps import encapsulate, get_frame

from cxr_triage.imaging import TRANSFER_SYNTAXES, read_full_depth, read_radiograph
from tests.imaging.support import FULL_WINDOW, gap, network_input, refusal, shown, with_stream
from tests.radiographs import (
    chest,
    dataset_bytes,
    dicom_bytes,
    dicom_dataset,
    image_bytes,
    png_bytes,
)
from tests.real import CORPUS

DEEP = chest(rows=931, columns=885, bits=12)
GREY = np.rint(DEEP / 4095 * 255).astype(np.uint8)
RGB = np.dstack([GREY] * 3)
REFERENCE = read_radiograph(png_bytes(GREY)).pixels
SMALL = chest(rows=120, columns=90)
COLOURED = np.dstack([SMALL, SMALL // 2, 255 - SMALL])
EXACT_SYNTAXES = {
    *uid.UncompressedTransferSyntaxes,
    uid.RLELossless,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
}


def assert_same(picture, reference=REFERENCE, *, exact):
    """Exactly, or within one grey level on average and six anywhere at the network's size."""
    if exact:
        assert np.array_equal(picture, reference)
    else:
        assert picture.shape == reference.shape
        difference = gap(network_input(picture), network_input(reference))
        assert difference.mean() < 1
        assert difference.max() <= 6


@pytest.mark.parametrize("syntax", TRANSFER_SYNTAXES)
def test_every_transfer_syntax(syntax):
    exact = syntax in EXACT_SYNTAXES
    if syntax != uid.JPEGExtended12Bit:
        assert_same(shown(GREY, syntax=syntax), exact=exact)
    if syntax != uid.JPEGBaseline8Bit:
        assert_same(shown(DEEP, syntax=syntax, **FULL_WINDOW), exact=exact)


@pytest.mark.parametrize(
    "syntax", [uid.JPEG2000Lossless, uid.HTJ2KLossless, uid.RLELossless, uid.ExplicitVRBigEndian]
)
def test_signed_values(syntax):
    picture = shown(
        DEEP.astype(np.int16) - 2048, syntax=syntax, **FULL_WINDOW | {"WindowCenter": 0}
    )
    assert_same(picture, exact=syntax in EXACT_SYNTAXES)


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless])
def test_signed_values_coded_as_unsigned(syntax):
    tags = FULL_WINDOW | {"WindowCenter": 0, "PixelRepresentation": 1}
    assert_same(shown((DEEP - 2048) & 0xFFF, syntax=syntax, **tags), exact=True)


def test_stray_bits_in_a_wavelet_stream():
    assert_same(shown(DEEP | 0x8000, syntax=uid.HTJ2KLossless, **FULL_WINDOW), exact=True)


def test_ringing_at_white_lettering_does_not_wrap_to_black():
    pixels = DEEP.copy()
    pixels[101:140, 101:140] = 4095
    assert shown(pixels, syntax=uid.HTJ2KLossless, **FULL_WINDOW)[52:69, 52:69].min() > 240


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"irreversible": True, "precinct_size": (128, 128), "progression": "RPCL"},
        {"quality_layers": [40, 10, 1], "progression": "RLCP"},
        {"quality_layers": [40, 10, 1], "progression": "LRCP"},
        {"precinct_size": (128, 128), "progression": "CPRL"},
        {"tile_size": (250, 250)},
        {"num_resolutions": 1},
        {"plt": True},
    ],
)
def test_jpeg_2000_layouts(layout, signed):
    pixels = (GREY ^ 0x80).view(np.int8) if signed else GREY
    stream = image_bytes(pixels.view(np.uint8), "JPEG2000", signed=signed, **layout)
    data = with_stream(lambda _: stream, pixels, uid.JPEG2000Lossless)
    assert_same(read_radiograph(data).pixels, exact=False)


@pytest.mark.parametrize("predictor", range(1, 8))
def test_every_lossless_jpeg_predictor(predictor):
    stream = imagecodecs.jpeg8_encode(DEEP, lossless=True, predictor=predictor, bitspersample=12)
    data = with_stream(lambda _: stream, DEEP, uid.JPEGLossless, **FULL_WINDOW)
    assert_same(read_radiograph(data).pixels, exact=True)


def test_lossless_jpeg_with_restart_intervals():
    # Each interval is coded as a picture of its own, so four copies of one scan make a stream.
    band = DEEP[400:450, :200].copy()
    stream = bytes(imagecodecs.jpeg8_encode(band, lossless=True, predictor=1, bitspersample=12))
    at = stream.index(b"\xff\xda")
    head = stream[:at].replace(b"\x0c\0\x32\0\xc8", b"\x0c\0\xc8\0\xc8")
    head += b"\xff\xdd\0\4" + band.size.to_bytes(2) + stream[at : at + 10]
    scan = stream[at + 10 : -2]
    whole = head + b"".join(scan + bytes([0xFF, end]) for end in (0xD0, 0xD1, 0xD2, 0xD9))
    pixels = np.vstack([band] * 4)

    def file_of(stream):
        return with_stream(lambda _: stream, pixels, uid.JPEGLosslessSV1, BitsStored=12)

    assert_same(read_radiograph(file_of(whole)).pixels, shown(pixels), exact=True)
    assert refusal(file_of(whole[:-1000] + b"\xff\xd9")).code == "truncated_pixel_data"
    assert refusal(file_of(head + scan + b"\xff\xd9")).code == "damaged_pixel_data"


def test_stream_in_many_fragments():
    dataset = dicom_dataset(GREY, syntax=uid.JPEGLosslessSV1)
    stream = get_frame(dataset.PixelData, 0, number_of_frames=1)
    dataset.PixelData = encapsulate([stream], fragments_per_frame=50, has_bot=False)
    assert_same(read_radiograph(dataset_bytes(dataset)).pixels, exact=True)


@pytest.mark.parametrize(
    ("command", "exact"),
    [
        ("dcmcjpeg +e1", True),
        ("dcmcjpeg +el +sv 6 +fs 8", True),
        ("dcmcjpeg +el +sv 4 +pt 2", False),
        ("dcmcjpeg +ee +un", False),
        ("dcmcjpeg +eb +Wi 1", False),
        ("dcmcjpls +el", True),
        ("dcmcjpls +en", False),
        ("dcmcrle", True),
        ("dcmconv +td", True),
        ("dcmconv +tb", True),
        ("dcmconv +ti -F -e +g", True),
    ],
)
def test_files_written_by_dcmtk(command, exact, tmp_path):
    data = convert_with_dcmtk(command, dicom_bytes(DEEP, **FULL_WINDOW), tmp_path)
    assert_same(read_radiograph(data).pixels, exact=exact)


@pytest.mark.parametrize(
    "command",
    ["dcmcjpeg +e1", "dcmcjpeg +eb", "dcmcjpeg +eb +cr", "dcmcjpls +in", "dcmcjpls +il", "dcmcrle"],
)
def test_colour_written_by_dcmtk(command, tmp_path):
    capture = dicom_bytes(COLOURED, SOPClassUID=uid.SecondaryCaptureImageStorage)
    picture = read_radiograph(convert_with_dcmtk(command, capture, tmp_path)).pixels
    assert gap(picture, np.asarray(Image.fromarray(COLOURED).convert("L"))).mean() < 1


def convert_with_dcmtk(command, data, folder):
    if not shutil.which(command.split()[0]):
        pytest.skip("dcmtk is not installed")
    (folder / "in").write_bytes(data)
    subprocess.run([*command.split(), folder / "in", folder / "out"], check=True)
    return (folder / "out").read_bytes()


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
def test_dicom_without_preamble_or_file_meta(syntax):
    dataset = dicom_dataset(DEEP, syntax=syntax, **FULL_WINDOW)
    whole = dataset_bytes(dataset)
    del dataset.file_meta
    bare = io.BytesIO()
    dcmwrite(
        bare, dataset, implicit_vr=syntax.is_implicit_VR, little_endian=syntax.is_little_endian
    )
    for data in (whole[128:], whole[132:], bare.getvalue()):
        assert_same(read_radiograph(data).pixels, exact=True)


def test_colour_secondary_captures():
    luma = np.asarray(Image.fromarray(COLOURED).convert("L"))
    ybr = np.asarray(Image.fromarray(COLOURED).convert("YCbCr"))
    pairs = ybr.reshape(-1, 6)[:, [0, 3, 1, 2]].tobytes()
    planes = np.moveaxis(COLOURED, -1, 0).tobytes()
    for picture in (
        shown(COLOURED),
        shown(COLOURED, PlanarConfiguration=1, PixelData=planes),
        shown(COLOURED, syntax=uid.RLELossless),
        shown(COLOURED, syntax=uid.JPEG2000Lossless, PhotometricInterpretation="YBR_RCT"),
        shown(COLOURED, syntax=uid.JPEGBaseline8Bit, PhotometricInterpretation="YBR_FULL_422"),
        shown(ybr, PhotometricInterpretation="YBR_FULL"),
        shown(ybr, PhotometricInterpretation="YBR_FULL_422", PixelData=pairs),
    ):
        assert gap(picture, luma).mean() < 1


def test_palette_secondary_capture():
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    dataset = dicom_dataset(order[GREY], PhotometricInterpretation="PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        table = (np.argsort(order) * 257).astype("<u2").tobytes()
        dataset.add(DataElement(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16]))
        dataset.add(DataElement(f"{colour}PaletteColorLookupTableData", "OW", table))
    assert_same(read_radiograph(dataset_bytes(dataset)).pixels, exact=True)


def save(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def with_shuffled_palette():
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(order[GREY])
    image.putpalette(np.argsort(order).repeat(3).tolist())
    return image


WIDE = GREY.astype(np.uint16) * 257
OPAQUE = np.full_like(GREY, 255)
FILES = {
    "png 16-bit": lambda: png_bytes(WIDE),
    "png rgb": lambda: png_bytes(RGB),
    "png rgba": lambda: png_bytes(np.dstack([RGB, OPAQUE])),
    "png alpha": lambda: png_bytes(np.dstack([GREY, OPAQUE])),
    "png palette": lambda: save(with_shuffled_palette(), "PNG"),
    "tiff": lambda: image_bytes(GREY, "TIFF", compression="tiff_lzw"),
    "tiff 16-bit": lambda: image_bytes(WIDE, "TIFF"),
    "tiff white-is-zero": lambda: imagecodecs.tiff_encode(~WIDE, photometric="miniswhite"),
    "bmp": lambda: image_bytes(GREY, "BMP"),
    "bmp palette": lambda: save(with_shuffled_palette(), "BMP"),
    "webp": lambda: image_bytes(GREY, "WEBP", lossless=True, method=0),
    "jpeg": lambda: image_bytes(GREY, "JPEG", quality=95),
    "jpeg rgb": lambda: image_bytes(RGB, "JPEG", quality=95),
    "jpeg progressive": lambda: image_bytes(GREY, "JPEG", quality=95, progressive=True),
    "jpeg restarts": lambda: image_bytes(GREY, "JPEG", quality=95, restart_marker_rows=1),
    "jpeg cmyk": lambda: save(Image.fromarray(GREY).convert("CMYK"), "JPEG", quality=95),
    "jpeg trailer": lambda: image_bytes(GREY, "JPEG", quality=95) + b"a phone's notes",
    "jpeg padded": lambda: image_bytes(GREY, "JPEG", quality=95)[:-2] + bytes(12) + b"\xff\xd9",
}


@pytest.mark.parametrize("name", FILES)
def test_other_formats(name):
    radiograph = read_radiograph(bytes(FILES[name]()))
    assert_same(radiograph.pixels, exact="jpeg" not in name)
    assert (radiograph.rows, radiograph.columns) == GREY.shape
    assert radiograph.media_type == f"image/{name.split()[0]}"
    assert radiograph.coloured_share == 0


@pytest.mark.parametrize(
    "build",
    [
        lambda: png_bytes(DEEP),
        lambda: imagecodecs.png_encode(np.dstack([DEEP] * 3), level=1),
        lambda: imagecodecs.tiff_encode(np.dstack([DEEP] * 3), photometric="rgb"),
        lambda: image_bytes(DEEP.astype(">u2"), "TIFF"),
        lambda: imagecodecs.tiff_encode(DEEP.astype(np.int16) - 2048),
        lambda: image_bytes(DEEP / np.float32(4095), "TIFF"),
    ],
)
def test_deep_files_are_scaled_as_dicom_without_a_window_is(build):
    assert_same(read_radiograph(bytes(build())).pixels, shown(DEEP), exact=False)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_orientation(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = image_bytes(SMALL, format, exif=exif.tobytes())
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("L"))
    radiograph = read_radiograph(data)
    assert gap(radiograph.pixels, upright).max() <= 1
    assert (radiograph.rows, radiograph.columns) == upright.shape
    assert upright.shape == (SMALL.T if orientation > 4 else SMALL).shape
    assert gap(read_full_depth(data).pixels // 257, upright).max() <= 1


def test_transparent_parts_are_black():
    alpha = np.where(np.arange(90) < 30, 0, 255).astype(np.uint8) * np.ones_like(SMALL)
    picture = read_radiograph(png_bytes(np.dstack([SMALL, alpha]))).pixels
    assert np.array_equal(picture, SMALL * (alpha > 0))


def test_coloured_share_counts_marks_but_not_a_tint():
    tinted = (RGB * [0.7, 0.85, 1.0]).astype(np.uint8)
    assert read_radiograph(png_bytes(tinted)).coloured_share == 0
    for picture in (RGB.copy(), tinted):
        picture[:186] = (200, 30, 30)
        assert read_radiograph(png_bytes(picture)).coloured_share == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("size", "reduced"),
    [((1, 1), (1, 1)), ((879, 2000), (879, 2000)), ((1955, 1841), (488, 460))],
)
def test_reduction_keeps_proportions_and_centre(size, reduced):
    ramp = np.linspace(0, 255, size[0])[:, None] + np.zeros(size[1])
    picture = shown(np.rint(ramp).astype(np.uint8))
    assert picture.shape == reduced
    assert gap(picture, cv2.resize(ramp, reduced[::-1], interpolation=cv2.INTER_AREA)).max() < 1


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGBaseline8Bit])
def test_reduced_decoding_does_not_shift_the_picture(syntax):
    pixels = np.zeros((1763, 1763), np.uint8)
    pixels[800:900, 600:700] = 255
    pixels = cv2.GaussianBlur(pixels, None, 6)

    def centroid(picture):
        moments = cv2.moments(picture)
        return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]

    expected = pytest.approx(centroid(shown(pixels)), abs=0.1)
    assert centroid(shown(pixels, syntax=syntax)) == expected


def test_real_chest_in_jpeg_2000():
    folder = metadata.distribution("pydicom-data").locate_file("data_store/data")
    plain, lossless, lossy = (
        read_radiograph((folder / f"RG1_{form}.dcm").read_bytes()).pixels
        for form in ("UNCR", "J2KR", "J2KI")
    )
    assert_same(lossless, plain, exact=False)
    assert_same(lossy, plain, exact=False)
    spine, lung = plain[200:300, 220:240], plain[150:250, 100:150]
    assert spine.mean() > lung.mean() + 30


@pytest.mark.skipif(not CORPUS.exists(), reason="the public radiographs are not here")
def test_public_dicom_files_are_level_with_their_training_copies():
    with (CORPUS / "manifest.csv").open() as file:
        copies = {Path(row["path"]).stem: row["path"] for row in csv.DictReader(file)}
    originals = sorted((CORPUS / "dicom").iterdir())
    assert originals
    for path in originals:
        picture = network_input(read_radiograph(path.read_bytes()).pixels)
        copy = read_radiograph((CORPUS / copies[path.stem.split("-")[1]]).read_bytes()).pixels
        assert gap(picture, copy).mean() < 1.5
        assert picture.mean() == pytest.approx(copy.mean(), abs=0.1)


def test_threads_get_the_same_pictures():
    files = [dicom_bytes(GREY, syntax=s) for s in TRANSFER_SYNTAXES if s != uid.JPEGExtended12Bit]
    alone = [read_radiograph(data).pixels for data in files]
    with ThreadPoolExecutor(8) as pool:
        together = [radiograph.pixels for radiograph in pool.map(read_radiograph, files * 2)]
    assert all(map(np.array_equal, alone * 2, together, strict=False))


def test_decoders_load_only_on_use():
    script = "import sys, cxr_triage.imaging; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "cxr_triage.imaging" in loaded
    assert not {"pydicom", "imagecodecs", "PIL", "simplejpeg"} & set(loaded)
