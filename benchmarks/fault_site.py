"""The processes, disk and peers that `faults` starts for itself, and the ways to break them."""

import base64
import json
import os
import resource
import secrets
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from cxr_triage.settings import PREFIX, Settings
from tests.pacs.orthanc import run_orthanc
from tests.servers import COMMAND, Cluster, free_port

PEERS = """
[listener]
port = {dicom_port}

[[callers]]
ae_title = "SENDER"

[[archives]]
name = "archive"
url = "{archive.dicomweb_url}"

[[destinations]]
name = "archive"
kind = "cstore"
host = "127.0.0.1"
port = {archive.dicom_port}
ae_title = "{archive.ae_title}"
objects = ["report"]
doors = ["api", "upload", "batch", "stow", "cstore", "fetch"]

[[destinations]]
name = "webhook"
kind = "webhook"
url = "http://127.0.0.1:{webhook_port}/"
secret = "{secret}"
"""


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
    return True


class Receiver:
    """Takes webhooks, as (message id, case id) in `events`. Stopped, it refuses connections."""

    def __init__(self):
        self.port, self.events, self.server = free_port(), [], None

    def start(self):
        events = self.events

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_POST(self):
                with suppress(OSError, ValueError):  # Its sender was killed.
                    event = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)))
                    events.append((self.headers["webhook-id"], event["data"]["case_id"]))
                    self.send_response_only(204)
                    self.end_headers()

        self.server = HTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def stop(self):
        if self.server:
            self.server.shutdown()
            self.server.server_close()
            self.server = None


class Site:
    def __init__(self, stack, logs, engine, disk_bytes):
        self.logs, self.unasked_deaths = logs, 0
        self.disk = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.mounted = self._mount(stack, disk_bytes)
        self.cluster = self._start_postgresql(stack) if engine == "postgresql" else None
        self.archive = stack.enter_context(run_orthanc(SyncStorageArea=False))
        self.receiver = Receiver()
        self.receiver.start()
        stack.callback(self.receiver.stop)

        self.http_port, self.dicom_port = free_port(), free_port()
        (logs / "peers.toml").write_text(
            PEERS.format(
                archive=self.archive,
                dicom_port=self.dicom_port,
                webhook_port=self.receiver.port,
                secret=base64.b64encode(secrets.token_bytes(32)).decode(),
            )
        )
        # Whoever runs this may have their own site's settings in the shell.
        for name in [name for name in os.environ if name.upper().startswith(PREFIX)]:
            del os.environ[name]
        os.environ |= {
            f"{PREFIX}DATA_DIR": str(self.disk / "data"),
            f"{PREFIX}IMAGE_STORE_URL": str(self.disk / "data/originals"),
            f"{PREFIX}DATABASE_URL": f"{self.cluster.url}/postgres" if self.cluster else "",
            f"{PREFIX}PEERS_FILE": str(logs / "peers.toml"),
            f"{PREFIX}WORKER_TIMEOUT_SECONDS": "10",
            f"{PREFIX}SESSION_IDLE_MINUTES": "720",
        }
        self.settings = Settings()
        self.processes = {}
        stack.callback(self._kill_all)
        for name in ("server", "worker-1", "worker-2"):
            self._start(name)

    def _mount(self, stack, size):
        mount = ["mount", "-t", "tmpfs", "-o", f"size={size},mode=711", "tmpfs", self.disk]
        if subprocess.run(mount, capture_output=True).returncode:
            print("Cannot mount a tmpfs, so a limit on file sizes stands in for the full disk.")
            self.disk.chmod(0o711)
            return False
        stack.callback(subprocess.run, ["umount", self.disk], check=True)
        return True

    def _start_postgresql(self, stack):
        (self.disk / "postgresql").mkdir()
        cluster = Cluster(self.disk / "postgresql", fsync=True)
        cluster.start()
        stack.callback(cluster.stop)
        return cluster

    def _start(self, name):
        arguments = ["serve", "--port", str(self.http_port)] if name == "server" else ["worker"]
        with (
            (self.logs / f"{name}.out").open("w") as output,
            (self.logs / f"{name}.log").open("a") as log,
        ):
            self.processes[name] = subprocess.Popen(
                [*COMMAND, *arguments], stdout=output, stderr=log
            )

    def _kill_all(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def kill(self, name):
        """SIGKILL, and start it again as a supervisor would."""
        self.processes[name].kill()
        self.processes[name].wait()
        self._start(name)

    def wait_until_running(self):
        def all_have_greeted():
            for name, process in self.processes.items():
                if process.poll() is not None:
                    self.unasked_deaths += 1
                    self._start(name)
            return all((self.logs / f"{name}.out").stat().st_size for name in self.processes)

        assert wait_for(all_have_greeted, 300), f"A process does not start: see {self.logs}"

    def restart_database(self, down_seconds):
        self.cluster.stop()
        time.sleep(down_seconds)
        self.cluster.start()

    @contextmanager
    def full_disk(self):
        """For the originals, the batches' uploads and the database alike."""
        if not self.mounted:
            self._limit_files(0)
            yield
            self._limit_files(resource.getrlimit(resource.RLIMIT_FSIZE)[0])
            return
        ballast, freed = self.disk / "ballast", threading.Event()

        def keep_full():  # The service deletes files too.
            with ballast.open("ab", buffering=0) as file:
                while not freed.is_set():
                    try:
                        file.write(bytes(2**24))
                    except OSError:
                        full.set()
                        freed.wait(0.05)

        full, filler = threading.Event(), threading.Thread(target=keep_full)
        filler.start()
        try:
            full.wait()
            yield
        finally:
            freed.set()
            filler.join()
            ballast.unlink()
        if self.cluster and not self.cluster.is_running():  # It exits if it cannot write its log.
            self.cluster.start()

    def _limit_files(self, size):
        hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        for process in self.processes.values():
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, hard))

    def count_reports(self):
        """The archive's structured reports, by the UID of the image in their study."""
        query = {"Level": "Series", "Query": {"Modality": "SR"}, "Expand": True}
        studies = self.archive.api.get("/studies?expand", timeout=600).json()
        uids = {study["ID"]: study["MainDicomTags"]["StudyInstanceUID"] for study in studies}
        reports = Counter()
        for series in self.archive.api.post("/tools/find", json=query, timeout=600).json():
            reports[uids[series["ParentStudy"]].removesuffix(".1")] += len(series["Instances"])
        return reports

    def read_logs(self):
        entries = []
        for path in self.logs.glob("*.log"):
            for line in path.read_text().splitlines():
                try:
                    entries.append(json.loads(line))
                except ValueError:
                    entries.append({"raw": line})
        return entries
