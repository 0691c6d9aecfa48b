"""A real `serve` to measure, and distinct radiographs to send it. Needs Linux."""

import os
import re
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from itertools import count
from pathlib import Path

import cv2
import httpx2

from cxr_triage.cli.sample import SOURCE
from cxr_triage.imaging import read_full_depth
from tests.radiographs import dicom_bytes
from tests.servers import run_service

_serial_numbers = count()


@dataclass
class Served:
    pid: int
    folder: Path
    client: httpx2.Client

    def megabytes(self, field="VmRSS"):
        """Resident memory now, or with `VmHWM` at its peak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def post_case(self, data, *, as_form=False):
        body = {"files": {"file": data}} if as_form else {"content": data}
        response = self.client.post("/api/v1/cases", **body)
        assert response.status_code == 201, response.text
        assert response.json()["leaning"], "The network did not judge it: not the usual path."


@contextmanager
def serve():
    with tempfile.TemporaryDirectory() as name, run_service(Path(name, "data")) as service:
        key = {"Authorization": re.search(r'(Bearer \S+)"', service.welcome)[1]}
        with httpx2.Client(base_url=service.url, headers=key, trust_env=False, timeout=600) as web:
            web.get("/readyz").raise_for_status()
            yield Served(service.process.pid, Path(name), web)


def radiograph_maker(side):
    """Each call of the result gives a real chest in 16 bits, with a new corner and UID."""
    source = metadata.distribution("pydicom-data").locate_file(SOURCE)
    picture = cv2.normalize(
        read_full_depth(source.read_bytes()).pixels, None, 0, 65535, cv2.NORM_MINMAX
    )
    pixels = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
    uid = "2.25.1000000000"
    template = dicom_bytes(pixels, SOPInstanceUID=uid, WindowCenter=2**15, WindowWidth=2**16)
    header, step = template[: -pixels.nbytes], max(1, side // 200)

    def make():
        serial, marked = next(_serial_numbers), pixels.copy()
        for bit in range(20):
            marked[:step, step * bit : step * (bit + 1)] = (serial >> bit & 1) << 14
        return header.replace(uid.encode(), b"2.25.1%09d" % serial) + marked.tobytes()

    return make
