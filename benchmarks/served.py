"""Real servers to measure, ours and the usual stack's, and a light client. Needs Linux."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from tests.servers import answers, free_port, run_service

FORM_START = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="a.dcm"\r\n\r\n'
FORM_END = b"\r\n--cut--\r\n"


@dataclass
class Served:
    pid: int
    url: str
    key: str = ""
    folder: Path | None = None
    dicom_port: int | None = None

    def megabytes(self, field="VmRSS"):
        """Resident memory now, or with `VmHWM` at its peak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def post_cases(self, chests, cases, clients=1, *, with_forms=False):
        """Each new case's seconds. Every client sends its next as soon as it has an answer."""
        numbers, times = count(), []

        def send(_):
            with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=600)) as http:
                while (number := next(numbers)) < cases:
                    parts, started = chests.make_parts(), time.perf_counter()
                    self._post(http, parts, as_form=with_forms and number % 2)
                    times.append(time.perf_counter() - started)

        with ThreadPoolExecutor(clients) as threads:
            list(threads.map(send, range(clients)))
        return times

    def _post(self, http, parts, *, as_form):
        parts = [FORM_START, *parts, FORM_END] if as_form else parts
        headers = {
            "Authorization": f"Bearer {self.key}",
            "Content-Length": sum(map(len, parts)),
            "Content-Type": "multipart/form-data; boundary=cut" if as_form else "application/dicom",
        }
        http.request("POST", "/api/v1/cases", parts, headers)
        response = http.getresponse()
        answer = response.read()
        assert response.status == 201, answer
        assert json.loads(answer)["leaning"], "The network did not judge it: not the usual path."

    def delete_originals(self):
        """So that a long run needs little disk."""
        for original in self.folder.glob("data/originals/??/*"):
            original.unlink()


def _wait_for(url, process):
    while not answers(url):
        assert process.poll() is None, "The server stopped."
        time.sleep(0.1)


@contextmanager
def serve(*, dicom_caller=None):
    """`cxr-triage serve` with default settings, so with every hook on."""
    with tempfile.TemporaryDirectory() as name:
        folder, variables, port = Path(name), {}, None
        if dicom_caller:
            peers, port = folder / "peers.toml", free_port()
            peers.write_text(f'[listener]\nport={port}\n[[callers]]\nae_title="{dicom_caller}"\n')
            variables["CXR_TRIAGE_PEERS_FILE"] = str(peers)
        with run_service(folder / "data", **variables) as service:
            _wait_for(f"{service.url}/readyz", service.process)
            key = re.search(r'Bearer (\S+)"', service.welcome)[1]
            yield Served(service.process.pid, service.url, key, folder, port)


@contextmanager
def serve_usual():
    port, key = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as name:
        command = [sys.executable, "-m", "benchmarks.usual_server", f"{name}/data", str(port)]
        with subprocess.Popen(command, env=os.environ | {"API_KEY": key}) as process:
            try:
                _wait_for(f"http://127.0.0.1:{port}/readyz", process)
                yield Served(process.pid, f"http://127.0.0.1:{port}", key, Path(name))
            finally:
                process.terminate()
