"""Header facts, from headers as archives really send them."""

import subprocess
import sys
from datetime import date, datetime

import pytest
from pydicom import Dataset, config, uid

from cxr_triage.imaging import Header, read_header, read_radiograph
from tests.radiographs import chest, dicom_bytes, png_bytes

PIXELS = chest(rows=32, columns=32)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def build(**tags):
    with config.disable_value_validation():
        return dicom_bytes(PIXELS, **tags)


def header(**tags):
    return read_header(build(**tags))


@pytest.mark.parametrize("syntax", [*uid.UncompressedTransferSyntaxes, uid.JPEGLosslessSV1])
def test_every_field(syntax):
    data = build(
        syntax=syntax,
        SOPInstanceUID="1.2.3",
        SeriesInstanceUID="1.2.4",
        StudyInstanceUID="1.2.5",
        IssuerOfPatientID="North",
        PatientAge="054Y",
        PresentationIntentType="FOR PRESENTATION",
        Manufacturer="Acme",
        ManufacturerModelName="DR 9",
        StationName="ROOM2",
    )
    assert read_header(data) == Header(
        sop_class_uid=uid.DigitalXRayImageStorageForPresentation,
        sop_instance_uid="1.2.3",
        series_instance_uid="1.2.4",
        study_instance_uid="1.2.5",
        accession_number="ACC-0001",
        studied_at=datetime(2024, 3, 15, 10, 15),
        patient_id="PID-0001",
        issuer_of_patient_id="North",
        patient_name="Example^Patient",
        birth_date=date(1970, 1, 1),
        sex="F",
        age_years=54,
        modality="DX",
        body_part="CHEST",
        view_position="PA",
        for_processing=False,
        device="Acme DR 9 ROOM2",
    )
    assert read_radiograph(data).header == read_header(data)


def test_needs_no_pixels():
    assert header(PixelData=None, Modality="SR").modality == "SR"
    assert read_header(build()[:-500]).modality == "DX"


def test_other_formats_have_an_empty_header():
    assert read_header(png_bytes(PIXELS)) == read_header(b"") == read_header(b"text") == Header()


def test_half_an_identifier_is_not_reported():
    data = build()
    assert read_header(data[: data.index(b"PID-0001") + 6]).patient_id is None


@pytest.mark.parametrize(
    ("age", "born", "years"),
    [
        ("040Y", None, 40),
        ("40", None, 40),
        ("40 years", None, 40),
        ("018M", None, 1.5),
        ("026W", None, 0.498),
        ("073D", None, 0.2),
        ("000D", None, 0),
        ("000W", None, 0),
        ("000M", None, 0),
        ("000", None, None),
        ("020T", None, None),
        ("030S", "20230915", 0.5),
        ("000Y", None, None),
        ("999Y", None, None),
        ("adult", None, None),
        ("000Y", "20230915", 0.5),
        (None, "20060315", 18),
        (None, "20060316", 17.997),
        (None, "1974.03.15", 50),
        (None, "20240315", None),
        (None, "20300101", None),
        (None, "19000101", None),
        (None, "00000000", None),
    ],
)
def test_age(age, born, years):
    found = header(PatientAge=age, PatientBirthDate=born).age_years
    assert found == (None if years is None else pytest.approx(years, abs=0.001))


@pytest.mark.parametrize(
    ("day", "time", "expected"),
    [
        ("20240315", "101530.123456", datetime(2024, 3, 15, 10, 15, 30)),
        ("2024-03-15", "10:15", datetime(2024, 3, 15, 10, 15)),
        ("20240315", "2599", datetime(2024, 3, 15)),
        ("20240315", None, datetime(2024, 3, 15)),
        ("20241345", "101500", None),
        ("", "101500", None),
    ],
)
def test_study_time(day, time, expected):
    assert header(StudyDate=day, StudyTime=time).studied_at == expected


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 144", "Иванов^Пётр"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
    ],
)
def test_character_sets(character_set, name):
    assert header(SpecificCharacterSet=character_set, PatientName=name).patient_name == name


def test_untidy_values():
    found = header(
        ViewPosition=["", "ap", "PA"], PatientSex="U", PatientName="^^", PatientID="A\0B"
    )
    assert (found.view_position, found.sex, found.patient_name) == ("AP", None, None)
    assert found.patient_id == "A B"


@pytest.mark.parametrize("undefined_length", [False, True])
@pytest.mark.parametrize(
    ("value", "meaning", "view"),
    [
        ("399173006", "links seitlich", "LL"),
        ("R-10206", "", "AP"),
        ("local", "Postero-anterior", "PA"),
        ("local", "oblique", "OBLIQUE"),
    ],
)
def test_view_code_sequence(value, meaning, view, undefined_length):
    item = Dataset()
    item.CodeValue, item.CodeMeaning = value, meaning
    item.is_undefined_length_sequence_item = undefined_length
    assert header(ViewPosition="", ViewCodeSequence=[item]).view_position == view


@pytest.mark.parametrize(
    "tags",
    [
        {"PresentationIntentType": "FOR PROCESSING"},
        {"SOPClassUID": uid.DigitalXRayImageStorageForProcessing},
    ],
)
def test_image_for_processing_is_read_and_marked(tags):
    assert read_radiograph(build(**tags)).header.for_processing is True


def test_faulty_values_stay_out_of_logs_and_warnings():
    data = build(PatientBirthDate="SECRET").replace(b"ISO_IR 192", b"SECRET 192")
    script = (
        # pydicom's optional decoders announce themselves on import.
        "import logging, sys, pydicom; logging.basicConfig(level='DEBUG')\n"
        "from cxr_triage.imaging import read_radiograph\n"
        "print(read_radiograph(sys.stdin.buffer.read()).header.modality)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], input=data, capture_output=True, check=True
    )
    assert (run.stdout.strip(), run.stderr) == (b"DX", b"")
