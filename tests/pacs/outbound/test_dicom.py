import re
import shutil
import subprocess
import sys

import highdicom as hd
import numpy as np
import pytest
from pydicom import config, uid
from pynetdicom import AE, evt
from sqlalchemy import select

from cxr_triage import NOTICE
from cxr_triage.accounts.principal import Role
from cxr_triage.cases.skipping import Skipped
from tests.browser import serve
from tests.doubles import NARROW_MARGIN, NOT_A_CHEST
from tests.pacs.orthanc import run_orthanc
from tests.pacs.outbound.conftest import STUDY
from tests.pacs.outbound.receivers import dicom_to, run_http
from tests.radiographs import chest, dataset_bytes, dicom_dataset
from tests.servers import free_port

PROTOCOLS = pytest.mark.parametrize("kind", ["cstore", "stow"])


def results_in(archive, modality, study=STUDY):
    found = [each for each in archive.datasets(study) if each.Modality == modality]
    return sorted(found, key=lambda each: each.SeriesNumber)


def texts_in(report):
    return " ".join(
        str(e.value) for e in report.iterall() if e.keyword in ("TextValue", "CodeMeaning")
    )


def find_faults(result, folder):
    """What dciodvfy and, for a report, dsrdump object to."""
    if not (shutil.which("dciodvfy") and shutil.which("dsrdump")):
        pytest.skip("dicom3tools' dciodvfy and dcmtk's dsrdump are not installed")
    path = folder / "result.dcm"
    result.save_as(path)

    def run(*command):
        done = subprocess.run([*command, path], capture_output=True, text=True, errors="replace")
        return (done.stdout + done.stderr).splitlines()

    verdict = run("dciodvfy")
    assert {"ComprehensiveSR", "SCImage"} & set(verdict)
    faults = [line for line in verdict if "Error" in line]
    if result.Modality == "SR":
        dump = run("dsrdump")
        assert any("Imaging Measurement Report" in line for line in dump)
        # It says of every UTF-8 document that it cannot check that character set.
        faults += [x for x in dump if x[:2] in ("W:", "E:", "F:") and "VR checker" not in x]
    return faults


def has_colour(capture):
    middle = capture.pixel_array[capture.Rows // 2].astype(int)
    return np.abs(middle[:, 0] - middle[:, 1]).max() > 20


@PROTOCOLS
def test_each_version_joins_the_source_study(start, archive, kind, tmp_path):
    service = start(dicom_to(archive, kind))
    case = service.receive("pneumonia", IssuerOfPatientID="GENERAL")
    study = archive.upload(service.original)
    service.work()
    first = service.review(case, "normal", note="Clear.\nNo change.\x1b")
    service.send()
    service.review(case, "other", amends=first, follow_up="ct")
    service.send()

    assert archive.api.get("/studies").json() == [study]
    reports, captures = results_in(archive, "SR"), results_in(archive, "OT")
    assert [each.SeriesDescription for each in reports] == [
        "Triage 1 PRELIMINARY: Appearance of pneumonia",
        "Triage 2 FINAL: Normal appearance",
        "Triage 3 CORRECTED: Other abnormal appearance",
    ]
    assert [(each.PreliminaryFlag, each.VerificationFlag) for each in reports] == [
        ("PRELIMINARY", "UNVERIFIED"),
        ("FINAL", "VERIFIED"),
        ("FINAL", "VERIFIED"),
    ]
    replaced = [e.value for e in reports[2].PredecessorDocumentsSequence[0].iterall()]
    assert all(each.SOPInstanceUID in replaced for each in reports[:2])
    assert [has_colour(each) for each in captures] == [True, False, False]
    for result in reports + captures:
        assert result.IssuerOfPatientID == "GENERAL"
        assert find_faults(result, tmp_path) == []
    assert all(NOTICE in texts_in(each) for each in reports)

    document = hd.sr.ComprehensiveSR.from_dataset(reports[0])
    (group,) = document.content.get_image_measurement_groups()
    (source,) = results_in(archive, "DX")
    evidence = (STUDY, source.SeriesInstanceUID, source.SOPInstanceUID, source.SOPClassUID)
    assert document.get_evidence() == [evidence]
    assert group.source_images[0].referenced_sop_instance_uid == source.SOPInstanceUID
    assert group.get_measurements()[0].value == 0.9
    assert [each.value.value for each in group.get_qualitative_evaluations()] == [
        "pneumonia",
        "high",
    ]


@PROTOCOLS
def test_our_objects_make_no_case_when_the_archive_returns_them(start, archive, kind):
    port = free_port()
    callers = f'[listener]\nport = {port}\n[[callers]]\nae_title = "ORTHANC"\n'
    service = start(dicom_to(archive, kind), before=callers)
    service.receive("covid19")
    study = archive.upload(service.original)
    service.send()
    with service.client, serve(service.app) as url:
        if kind == "cstore":
            peer = {"AET": "CXR_TRIAGE", "Host": "127.0.0.1", "Port": port}
            path, verb = "/modalities/triage", "store"
        else:
            headers = service.sign_in("archive", Role.INTEGRATION)
            peer = {"Url": f"{url}/dicomweb/", "HttpHeaders": headers}
            path, verb = "/dicom-web/servers/triage", "stow"
        archive.api.put(path, json=peer).raise_for_status()
        archive.api.post(f"{path}/{verb}", json={"Resources": [study]}).raise_for_status()
        with service.record.database.reading() as session:
            assert session.scalars(select(Skipped.reason)).all() == ["own_result"] * 2
        assert len(service.client.get("/api/v1/cases").json()["items"]) == 1
        assert service.deliveries("state") == [("sent",)]


@pytest.mark.parametrize("judged", [("normal", NARROW_MARGIN), (None, NOT_A_CHEST)])
def test_a_referral_names_no_appearance(start, archive, judged, tmp_path):
    service = start(dicom_to(archive, "stow"))
    service.receive(*judged)
    service.send()
    (report,) = results_in(archive, "SR")
    assert "Referred to a radiologist" in texts_in(report)
    assert judged[1].message in texts_in(report)
    assert "Normal appearance" not in texts_in(report)
    assert [find_faults(each, tmp_path) for each in archive.datasets(STUDY)] == [[], []]


def test_a_blind_case_shows_neither_result_nor_map(start, archive):
    service = start(dicom_to(archive, "stow"), blind_share=1)
    service.receive("pneumonia")
    service.send()
    assert not has_colour(results_in(archive, "OT")[0])
    assert all("pneumonia" not in str(each) for each in archive.datasets(STUDY))
    assert "pneumonia" not in texts_in(results_in(archive, "SR")[0])


@pytest.mark.parametrize(
    ("character_set", "name", "note", "written_in"),
    [
        ("ISO_IR 100", "Müller^Beispiel", "Lóbulo", "ISO_IR 100"),
        ("ISO_IR 100", "Müller^Beispiel", "≥ 2 cm", "ISO_IR 192"),
        ("ISO_IR 144", "Пример^Пациент", "", "ISO_IR 192"),
        ("GB18030", "Shi^Li=示^例", "", "ISO_IR 192"),
        (["", "ISO 2022 IR 87"], "Shiken^Rei=試験^例=しけん^れい", "所見なし", "ISO_IR 192"),
    ],
)
def test_names_and_notes_keep_their_script(
    start, archive, character_set, name, note, written_in, tmp_path
):
    service = start(dicom_to(archive, "cstore"))
    case = service.receive(SpecificCharacterSet=character_set, PatientName=name)
    service.review(case, "normal", note=note)
    service.send()
    (report,), (capture,) = results_in(archive, "SR"), results_in(archive, "OT")
    assert report.PatientName == capture.PatientName == name
    assert report.SpecificCharacterSet == written_in
    assert note in texts_in(report)
    assert find_faults(report, tmp_path) == find_faults(capture, tmp_path) == []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "tags",
    [
        {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "2024.03.15"},
        {"StudyTime": "10:15:00", "StudyID": "a study id that is too long", "PatientSex": "male"},
        {"StudyTime": "256161", "StudyDate": "", "InstitutionName": "A\\B", "PatientName": "SOLO"},
        dict.fromkeys(("PatientName", "PatientSex", "StudyID", "AccessionNumber", "StudyDate")),
        {"PatientID": None},
    ],
)
def test_a_sloppy_header_gives_valid_objects(start, archive, tags, tmp_path):
    service = start(dicom_to(archive, "cstore"))
    with config.disable_value_validation():
        case = service.receive(**tags)
    study = archive.upload(service.original)
    service.review(case, "normal")
    service.send()
    assert archive.api.get("/studies").json() == [study]
    results = results_in(archive, "SR") + results_in(archive, "OT")
    assert [find_faults(each, tmp_path) for each in results] == [[], []]


@PROTOCOLS
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_invalid_identifiers_are_copied_so_that_the_study_is_found(start, archive, kind):
    service = start(dicom_to(archive, kind))
    tags = {"StudyInstanceUID": "1.2.03.4", "AccessionNumber": "AN-ACCESSION-OF-24-CHARS"}
    with config.disable_value_validation():
        service.receive(SOPInstanceUID="1.2.03.4.05", SeriesInstanceUID="1.2.03.5", **tags)
    study = archive.upload(service.original)
    service.send()
    assert archive.api.get("/studies").json() == [study]
    assert [e.AccessionNumber for e in archive.datasets("1.2.03.4")] == [
        tags["AccessionNumber"]
    ] * 3


def test_issuers_are_copied_whole(start, archive, tmp_path):
    source = dicom_dataset(chest(), StudyInstanceUID=STUDY, IssuerOfPatientID="GENERAL")
    issuer = type(source)()
    issuer.UniversalEntityID, issuer.UniversalEntityIDType = "2.25.7", "ISO"
    source.IssuerOfPatientIDQualifiersSequence = source.IssuerOfAccessionNumberSequence = [issuer]
    service = start(dicom_to(archive, "stow", objects=["capture"]))
    service.receive(data=dataset_bytes(source))
    service.send()
    (capture,) = archive.datasets(STUDY)
    assert capture.IssuerOfPatientIDQualifiersSequence[0] == issuer
    assert capture.IssuerOfAccessionNumberSequence[0] == issuer
    assert find_faults(capture, tmp_path) == []


@pytest.fixture
def picky_archive():
    """Takes secondary captures in the default syntax alone, and answers with `statuses` in turn."""
    entity = AE("PICKY")
    entity.add_supported_context(uid.SecondaryCaptureImageStorage, uid.ImplicitVRLittleEndian)
    entity.statuses, entity.received = [], []

    def store(event):
        entity.received.append(event.encoded_dataset())
        return entity.statuses.pop(0)

    server = entity.start_server(("127.0.0.1", 0), False, evt_handlers=[(evt.EVT_C_STORE, store)])
    address = {"host": "127.0.0.1", "port": server.server_address[1], "ae_title": "PICKY"}
    entity.destination = {"name": "picky", "kind": "cstore", **address}
    yield entity
    entity.shutdown()


@pytest.mark.parametrize(
    ("status", "state"), [(0x0000, "sent"), (0xB000, "sent"), (0x0111, "sent"), (0xC000, "failed")]
)
def test_a_full_archive_gets_the_same_bytes_again(start, picky_archive, status, state):
    picky_archive.statuses += [0xA700, status]
    service = start(picky_archive.destination | {"objects": ["capture"]})
    service.receive()
    service.send()
    assert service.deliveries("state", "code") == [("waiting", "out_of_resources")]
    service.send(minutes=1)
    assert service.deliveries("state") == [(state,)]
    assert picky_archive.received[0] == picky_archive.received[1]


def test_a_class_that_is_not_accepted_is_named(start, picky_archive):
    service = start(picky_archive.destination)
    service.receive()
    service.send()
    ((message,),) = service.deliveries("message")
    assert "does not accept Comprehensive SR Storage" in message


def test_a_stow_retry_is_the_same_and_a_partial_answer_is_no_success(start, web):
    def failing(reason):
        return {"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [reason]}}]}}

    answers = [(202, failing(0xA700)), (200, b"<html>Sign in</html>"), (409, failing(0xC000))]
    web.answer = lambda request: answers.pop(0)
    service = start({"name": "web", "kind": "stow", "url": web.url})
    case = service.receive()
    service.review(case, "normal")
    seen = []
    for _ in range(3):
        service.send(hours=1)
        seen.append(service.deliveries("state", "code")[-1])
    assert seen == [
        ("waiting", "out_of_resources"),
        ("waiting", "wrong_url"),
        ("failed", "refused"),
    ]
    assert len({r.body.replace(r.body[2:34], b"") for r in web.requests}) == 1


@pytest.mark.parametrize("tag", ["00081196", "00081197", None])
def test_a_202_that_is_not_in_json_counts_only_if_it_lists_mere_warnings(start, web, tag):
    def answer(request):
        uids = b" ".join(re.findall(rb"2\.25\.\d+", request.body)).decode()
        return 202, f'<DicomAttribute tag="{tag}"/><Value>{uids}</Value>'.encode() if tag else b""

    web.answer = answer
    service = start({"name": "web", "kind": "stow", "url": web.url, "objects": ["capture"]})
    service.receive()
    service.send()
    expected = ("sent", None) if tag == "00081196" else ("waiting", "partly_stored")
    assert service.deliveries("state", "code") == [expected]


def test_cstore_under_mutual_tls(start, certificates):
    server, client = certificates
    with run_orthanc(
        DicomTlsEnabled=True,
        DicomTlsCertificate=str(server.certificate),
        DicomTlsPrivateKey=str(server.key),
        DicomTlsTrustedCertificates=str(client.certificate),
    ) as archive:
        mutual = {"certificate_file": client.certificate, "key_file": client.key}
        service = start(
            dicom_to(archive, "cstore", tls={"ca_file": server.certificate, **mutual}),
            dicom_to(archive, "cstore", name="distrusting", tls=mutual),
            dicom_to(archive, "cstore", name="plain"),
        )
        service.receive()
        service.send()
        assert len(archive.datasets(STUDY)) == 2
    assert service.deliveries("code") == [(None,), ("unreachable",), ("no_association",)]
    assert "certificate is not trusted" in service.deliveries()[1]["message"]


def test_stow_under_tls(start, certificates):
    with run_http(tls=certificates[0].context) as web:
        stow = {"kind": "stow", "url": web.url, "username": "triage", "password": "test"}
        trust = {"ca_file": certificates[0].certificate}
        service = start({"name": "a", **stow, "tls": trust}, {"name": "distrusting", **stow})
        service.receive()
        service.send()
    assert [each.headers["Authorization"] for each in web.requests] == ["Basic dHJpYWdlOnRlc3Q="]
    assert service.deliveries("code") == [(None,), ("unreachable",)]
    assert "certificate is not trusted" in service.deliveries()[1]["message"]


def test_the_service_starts_without_highdicom():
    check = "import sys, cxr_triage.service; sys.exit('highdicom' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
