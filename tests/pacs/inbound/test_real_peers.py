"""Orthanc, dcmtk and dicomweb-client, each with its default options."""

import subprocess
from io import BytesIO

import pytest
from dicomweb_client import DICOMwebClient
from pydicom import dcmread, uid

from tests.pacs.inbound.support import STUDY, cases, ct_slice, dcmtk, film, serve_http, skipped
from tests.radiographs import chest, dicom_bytes
from tests.real import CORPUS, needs_corpus


@pytest.fixture
def peers():
    callers = (f'[[callers]]\nae_title = "{one}"\n' for one in ("ORTHANC", "STORESCU", "ECHOSCU"))
    return "[listener]\nport = PORT\n" + "".join(callers)


@pytest.fixture
def study():
    """Its first image spans several PDUs and chunks."""
    large = dicom_bytes(chest(0, 1100, 1000, bits=12), StudyInstanceUID=STUDY)
    return [large, film(1, ViewPosition="LL"), ct_slice()]


def check_arrived(client, door, films=2):
    assert [case["door"] for case in cases(client)] == [door] * films
    assert skipped(client) == ["other_modality"]
    grouped = client.get(f"/api/v1/cases/{cases(client)[0]['id']}/study").json()
    assert len(grouped["cases"]) == films


def test_orthanc_sends_by_c_store(client, orthanc, port, study):
    [study_id] = set(map(orthanc.upload, [*study, film(2, syntax=uid.JPEGLSLossless)]))
    orthanc.api.put("/modalities/triage", json=["CXR_TRIAGE", "127.0.0.1", port]).raise_for_status()
    assert orthanc.api.post("/modalities/triage/echo", json={}).is_success
    sent = orthanc.api.post("/modalities/triage/store", json=[study_id]).json()
    assert (sent["InstancesCount"], sent["FailedInstancesCount"]) == (4, 0)
    check_arrived(client, "cstore", films=3)


def test_orthanc_sends_by_stow(app, client, orthanc, study):
    [study_id] = set(map(orthanc.upload, study))
    with serve_http(app) as url:
        key = {"Authorization": client.headers["Authorization"]}
        server = {"Url": f"{url}/dicomweb/", "HttpHeaders": key}
        orthanc.api.put("/dicom-web/servers/triage", json=server).raise_for_status()
        sent = orthanc.api.post("/dicom-web/servers/triage/stow", json={"Resources": [study_id]})
    assert sent.is_success, sent.text
    check_arrived(client, "stow")


def test_dcmtk(client, port, study, tmp_path):
    paths = [tmp_path / f"{number}.dcm" for number in range(len(study))]
    for path, file in zip(paths, study, strict=True):
        path.write_bytes(file)
    subprocess.run([dcmtk("echoscu"), "127.0.0.1", str(port)], check=True)
    subprocess.run([dcmtk("storescu"), "127.0.0.1", str(port), *paths], check=True)
    check_arrived(client, "cstore")


def test_dicomweb_client(app, client, study):
    datasets = [dcmread(BytesIO(file)) for file in study]
    with serve_http(app) as url:
        key = {"Authorization": client.headers["Authorization"]}
        web = DICOMwebClient(f"{url}/dicomweb", headers=key)
        chunked, whole = web.store_instances(datasets[:1]), web.store_instances(datasets[1:], STUDY)
    assert (len(chunked.ReferencedSOPSequence), len(whole.ReferencedSOPSequence)) == (1, 2)
    check_arrived(client, "stow")


@needs_corpus
def test_no_real_radiograph_is_skipped_or_refused(client, port):
    paths = sorted(CORPUS.glob("dicom/*.dcm"))
    command = [dcmtk("storescu"), "--propose-jpeg8", "127.0.0.1", str(port), *paths]
    subprocess.run(command, check=True)
    assert (len(cases(client)), skipped(client)) == (len(paths), [])
