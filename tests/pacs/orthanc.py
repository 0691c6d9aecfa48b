"""A real archive for tests and benchmarks: Orthanc with its DICOMweb plugin."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import httpx2
import pytest
from pydicom import dcmread

from tests.servers import free_port, require_program

PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


@dataclass
class Orthanc:
    api: httpx2.Client
    url: str
    dicom_port: int
    ae_title: str
    pid: int

    @property
    def dicomweb_url(self):
        return f"{self.url}/dicom-web"

    def upload(self, data):
        """Store a DICOM file, and give Orthanc's own id of its study."""
        return self.api.post("/instances", content=data).raise_for_status().json()["ParentStudy"]

    def datasets(self, study_uid):
        """Every object of a study."""
        query = {"Level": "Instance", "Query": {"StudyInstanceUID": study_uid}}
        found = self.api.post("/tools/find", json=query).raise_for_status().json()
        return [dcmread(BytesIO(self.api.get(f"/instances/{one}/file").content)) for one in found]

    def empty(self):
        for patient in self.api.get("/patients").json():
            self.api.delete(f"/patients/{patient}").raise_for_status()


@contextmanager
def run_orthanc(*, callers=("CXR_TRIAGE",), **configuration):
    """An empty Orthanc on loopback; keywords replace its settings. Skips where there is none."""
    program = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
    if not (program and PLUGIN.exists()):
        pytest.skip("Orthanc and its DICOMweb plugin are not installed")
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "StorageDirectory": folder,
            "IndexDirectory": folder,
            "Plugins": [str(PLUGIN)],
            "HttpPort": free_port(),
            "HttpThreadsCount": 8,
            "RemoteAccessAllowed": False,
            "DicomAet": "ORTHANC",
            "DicomPort": free_port(),
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomCheckModalityHost": True,
            "DicomModalities": {f"caller{n}": [ae, "127.0.0.1", 1] for n, ae in enumerate(callers)},
            "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
            **configuration,
        }
        file, log = Path(folder, "orthanc.json"), Path(folder, "orthanc.log")
        file.write_text(json.dumps(settings))
        url = f"{'https' if settings.get('SslEnabled') else 'http'}://127.0.0.1:{settings['HttpPort']}"
        user = next(iter(settings.get("RegisteredUsers", {}).items()), None)
        environment = os.environ | {"LD_PRELOAD": _build_loopback_library(folder)}
        with (
            subprocess.Popen([program, f"--logfile={log}", file], env=environment) as process,
            httpx2.Client(
                base_url=url, auth=user, verify=False, trust_env=False, timeout=60
            ) as api,
        ):
            try:
                _wait_until_serving(process, api, log)
                yield Orthanc(api, url, settings["DicomPort"], settings["DicomAet"], process.pid)
            finally:
                process.kill()


def _build_loopback_library(folder):
    source, library = Path(__file__).with_name("loopback.c"), f"{folder}/loopback.so"
    subprocess.run([require_program("cc"), "-shared", "-fPIC", "-o", library, source], check=True)
    return library


def _wait_until_serving(process, api, log):
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        try:
            api.get("/system")
            return
        except httpx2.TransportError:
            time.sleep(0.05)
    pytest.fail(f"Orthanc did not start:\n{log.read_text()}")
