from io import BytesIO

import pytest
import sqlalchemy as sa
from pydicom import Dataset, dcmread, uid
from pydicom.fileset import FileSet

from cxr_triage.cases.intake import Origin
from cxr_triage.cases.skipping import OWN_MANUFACTURER, Skipped, submit_or_skip
from cxr_triage.imaging import ImageError
from tests.pacs.inbound.support import ct_slice, film, stow
from tests.radiographs import png_bytes

PRIVATE = "1.3.6.1.4.1.99999.1"
CAPTURE = uid.SecondaryCaptureImageStorage


@pytest.fixture
def fate(record):
    def submit(data):
        try:
            result = submit_or_skip(record.intake, data, Origin("batch", "test"))
        except ImageError as error:
            return error.code
        return result.reason if isinstance(result, Skipped) else "case"

    return submit


def test_what_is_skipped_and_what_never_is(fate):
    no_pixels = {"PixelData": None}
    for sop_class, modality, tags, expected in (
        (uid.ComputedRadiographyImageStorage, "CR", {}, "case"),
        (uid.ComputedRadiographyImageStorage, "CT", {}, "case"),
        (uid.ComputedRadiographyImageStorage, "CR", {"BodyPartExamined": "HAND"}, "case"),
        (uid.XRayRadiofluoroscopicImageStorage, "DX", {}, "case"),
        (CAPTURE, "OT", {}, "case"),
        (CAPTURE, None, {}, "case"),
        (PRIVATE, "CR", {}, "case"),
        (None, None, {}, "case"),
        (uid.ComputedRadiographyImageStorage, "PX", {"BodyPartExamined": "CHEST"}, "case"),
        (uid.ComputedRadiographyImageStorage, "MG", {"BodyPartExamined": None}, "other_modality"),
        (uid.CTImageStorage, None, {}, "other_modality"),
        (uid.EnhancedMRImageStorage, "MR", {}, "other_modality"),
        (uid.UltrasoundImageStorage, "US", {}, "other_modality"),
        (CAPTURE, "CT", {}, "other_modality"),
        (CAPTURE, "OT", {"NumberOfFrames": 9}, "other_modality"),
        (uid.XRayRadiationDoseSRStorage, "SR", no_pixels, "not_an_image"),
        (uid.GrayscaleSoftcopyPresentationStateStorage, "PR", no_pixels, "not_an_image"),
        (uid.KeyObjectSelectionDocumentStorage, "KO", no_pixels, "not_an_image"),
        (uid.EncapsulatedPDFStorage, "DX", no_pixels, "not_an_image"),
        (PRIVATE, "OT", no_pixels, "not_an_image"),
        (CAPTURE, "OT", {"Manufacturer": OWN_MANUFACTURER}, "own_result"),
        (uid.ComputedRadiographyImageStorage, "CR", no_pixels, "no_pixel_data"),
        (CAPTURE, "OT", no_pixels, "no_pixel_data"),
        (PRIVATE, "DX", no_pixels, "no_pixel_data"),
        (CAPTURE, "DX", {"NumberOfFrames": 2}, "multi_frame"),
    ):
        data = film(SOPClassUID=sop_class or CAPTURE, Modality=modality, **tags)
        if sop_class is None:
            data = data.replace(b"\x08\0\x16\0UI", b"\x08\0\x15\0UI")
        assert fate(data) == expected, (sop_class, modality, tags)
    assert (fate(png_bytes()), fate(b"")) == ("case", "empty_file")


def test_a_dicomdir(fate, tmp_path):
    disc = FileSet()
    disc.add(dcmread(BytesIO(film())))
    disc.write(tmp_path / "disc")
    assert fate((tmp_path / "disc/DICOMDIR").read_bytes()) == "directory"


def test_a_report_with_more_header_than_imaging_reads(fate):
    item = Dataset()
    item.TextValue = "Dose."
    report = film(SOPClassUID=uid.ComprehensiveSRStorage, PixelData=None, ContentSequence=[item])
    assert fate(report + b"\x99\0\0\x10LO\0\0" * 100_000) == "not_an_image"


def test_a_skip_keeps_nothing_of_the_patient(record, settings):
    data = ct_slice(SOPInstanceUID="1.2.3.987654321")
    submit_or_skip(record.intake, data, Origin("batch", "test", "Example-Patient.dcm"))
    with record.database.reading() as session:
        assert session.scalar(sa.select(Skipped.modality)) == "CT"
    kept = b"".join(path.read_bytes() for path in settings.data_dir.rglob("*") if path.is_file())
    for fact in (b"Example", b"PID-0001", b"ACC-0001", b"987654321", b"3680043"):
        assert fact in data and fact not in kept


@pytest.mark.every_database
def test_the_list_is_paged_and_filtered(anonymous, key_for):
    assert anonymous.get("/api/v1/skipped").status_code == 401
    anonymous.headers.update(key_for("integration"))
    stow(anonymous, ct_slice(1), ct_slice(2), film(Manufacturer=OWN_MANUFACTURER))
    first = anonymous.get("/api/v1/skipped?limit=2").json()
    last = anonymous.get(f"/api/v1/skipped?limit=2&cursor={first['next']}").json()
    assert [item["id"] for item in first["items"] + last["items"]] == [3, 2, 1]
    assert last["next"] is None
    [own] = anonymous.get("/api/v1/skipped?reason=own_result").json()["items"]
    assert (own["door"], own["sender"], own["modality"]) == ("stow", "integration", "DX")
