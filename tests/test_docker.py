"""What can be checked of docker/ without an engine."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from cxr_triage.pacs.peers import load_peers
from cxr_triage.settings import PREFIX, Settings
from tests.jobs import wait_until
from tests.pacs.orthanc import run_orthanc
from tests.radiographs import dicom_bytes, dicom_dataset
from tests.servers import free_port, require_program, run_service

DOCKER = Path(__file__).parents[1] / "docker"
ORTHANC = json.loads((DOCKER / "orthanc/orthanc.json").read_text())


def read_compose(**passwords):
    command = [
        require_program("docker-compose"),
        "--env-file",
        os.devnull,
        "config",
        "--format=json",
    ]
    return subprocess.run(command, cwd=DOCKER, env=passwords, capture_output=True, text=True)


@pytest.fixture(scope="module")
def compose():
    result = read_compose(POSTGRES_PASSWORD="a", ORTHANC_PASSWORD="b")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_there_is_no_default_password():
    assert "POSTGRES_PASSWORD" in read_compose(ORTHANC_PASSWORD="b").stderr
    assert "ORTHANC_PASSWORD" in read_compose(POSTGRES_PASSWORD="a").stderr


def test_ports_stay_on_this_machine_and_settings_are_real_ones(compose):
    services = compose["services"]
    assert {p["host_ip"] for s in services.values() for p in s.get("ports", [])} == {"127.0.0.1"}
    variables = [name for name in services["service"]["environment"] if name.startswith(PREFIX)]
    assert {name.removeprefix(PREFIX).lower() for name in variables} < Settings.model_fields.keys()


def test_the_files_agree_on_names_and_addresses(compose):
    peers = load_peers(Settings(peers_file=DOCKER / "peers.toml"))
    (caller,), (destination,) = peers.callers, peers.destinations
    ((_, host, port),) = ORTHANC["DicomModalities"].values()
    assert {host, destination.host} < compose["services"].keys()
    assert (port, destination.port) == (peers.listener.port, ORTHANC["DicomPort"])
    (network,) = compose["networks"]["default"]["ipam"]["config"]
    assert list(map(str, caller.addresses)) == [network["subnet"]]


def test_orthanc_forwards_an_image_and_gets_the_result_back(tmp_path):
    """The same files, with loopback addresses in place of the containers'."""
    ports = {"11112": free_port(), "4242": free_port()}
    peers = (DOCKER / "peers.toml").read_text()
    peers = re.sub(r'(host = |addresses = \[)".*?"', r'\1"127.0.0.1"', peers)
    (tmp_path / "peers.toml").write_text(re.sub("|".join(ports), lambda m: str(ports[m[0]]), peers))
    ((name, (ae_title, _, _)),) = ORTHANC["DicomModalities"].items()
    local = {
        "DicomAet": ORTHANC["DicomAet"],
        "DicomPort": ports["4242"],
        "DicomModalities": {name: [ae_title, "127.0.0.1", ports["11112"]]},
        "LuaScripts": [str(DOCKER / "orthanc/forward.lua")],
    }
    with (
        run_orthanc(**local) as orthanc,
        run_service(tmp_path / "data", CXR_TRIAGE_PEERS_FILE=str(tmp_path / "peers.toml")),
    ):
        orthanc.upload(dicom_bytes())
        study = dicom_dataset().StudyInstanceUID
        wait_until(lambda: "SR" in {dataset.Modality for dataset in orthanc.datasets(study)})
