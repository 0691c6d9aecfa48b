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
from functools import partial
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from tests.servers import answers, free_port, run_service

# As long as curl's: the length sets how fast a parser can look for it.
BOUNDARY = "-" * 24 + "tnWwKcJq0dXbY7hL3sVfZe"
FORM = f"multipart/form-data; boundary={BOUNDARY}"
RELATED = f'multipart/related; type="application/dicom"; boundary={BOUNDARY}'


def _launch(module, **modules):
    """`python -m`, with these expressions in place of the modules that they are named for."""
    swaps = "".join(f"sys.modules[{name!r}] = {value}; " for name, value in modules.items())
    run = f"runpy.run_module({module!r}, run_name='__main__', alter_sys=True)"
    return [sys.executable, "-c", f"import importlib.util as util, runpy, sys; {swaps}{run}"]


# Both sides share one environment here, and neither is to pay for the other's libraries: pydicom
# imports every decoder that it finds, and the code that reads our bundle imports ONNX Runtime.
OURS = _launch("cxr_triage", gdcm=None, jpeg_ls=None, pylibjpeg=None, openjpeg=None, rle=None)
# An empty module. PyTorch asks for its spec.
launch_usual = partial(
    _launch, onnxruntime="util.module_from_spec(util.spec_from_loader('', None))"
)


def list_parts(files):
    """A multipart body from each file's header line and pieces, made as it is sent."""
    for header, pieces in files:
        yield f"--{BOUNDARY}\r\n{header}\r\n\r\n".encode()
        yield from pieces
        yield b"\r\n"
    yield f"--{BOUNDARY}--\r\n".encode()


def list_form_parts(chests, field, files):
    header = 'Content-Disposition: form-data; name="{}"; filename="{:06}.dcm"'
    return list_parts((header.format(field, n), chests.make_parts()) for n in range(files))


@dataclass
class Served:
    pid: int
    url: str
    key: str = ""
    folder: Path | None = None
    dicom_port: int | None = None
    dicomweb_path: str = "/dicomweb"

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
            with self._connect() as http:
                while (number := next(numbers)) < cases:
                    as_form = with_forms and number % 2
                    parts = (
                        [*list_form_parts(chests, "file", 1)] if as_form else chests.make_parts()
                    )
                    media_type, length = FORM if as_form else "application/dicom", _measure(parts)
                    started = time.perf_counter()
                    case = self._post(http, "/api/v1/cases", parts, media_type, length, expect=201)
                    times.append(time.perf_counter() - started)
                    assert case["leaning"], "The network did not judge it: not the usual path."

        with ThreadPoolExecutor(clients) as threads:
            list(threads.map(send, range(clients)))
        return times

    def post_batch(self, chests, files):
        """Its progress. The files are never on the sender's disk."""
        none, one = (_measure(list_form_parts(chests, "files", n)) for n in (0, 1))
        form, length = list_form_parts(chests, "files", files), none + files * (one - none)
        with self._connect() as http:
            return self._post(http, "/api/v1/batches", form, FORM, length, expect=202)

    def post_instances(self, paths, together=1):
        """By STOW-RS, so many in each request."""
        with self._connect() as http:
            for start in range(0, len(paths), together):
                files = (path.read_bytes() for path in paths[start : start + together])
                parts = [*list_parts(("Content-Type: application/dicom", [f]) for f in files)]
                studies = f"{self.dicomweb_path}/studies"
                self._post(http, studies, parts, RELATED, _measure(parts), expect=200)

    def _connect(self):
        return closing(HTTPConnection(self.url.removeprefix("http://"), timeout=600))

    def _post(self, http, path, parts, media_type, length, *, expect):
        headers = {
            "Authorization": f"Bearer {self.key}",
            "Content-Length": length,
            "Content-Type": media_type,
        }
        http.request("POST", path, parts, headers)
        response = http.getresponse()
        answer = response.read()
        assert response.status == expect, answer
        return json.loads(answer)

    def delete_originals(self):
        """So that a long run needs little disk."""
        for original in self.folder.glob("data/originals/??/*"):
            original.unlink()


def _measure(parts):
    return sum(map(len, parts))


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
        with run_service(folder / "data", command=OURS, **variables) as service:
            _wait_for(f"{service.url}/readyz", service.process)
            key = re.search(r'Bearer (\S+)"', service.welcome)[1]
            yield Served(service.process.pid, service.url, key, folder, port)


@contextmanager
def serve_usual():
    port, key = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as name:
        command = [*launch_usual("benchmarks.usual_server"), f"{name}/data", str(port)]
        with subprocess.Popen(command, env=os.environ | {"API_KEY": key}) as process:
            try:
                _wait_for(f"http://127.0.0.1:{port}/readyz", process)
                yield Served(process.pid, f"http://127.0.0.1:{port}", key, Path(name))
            finally:
                process.terminate()
