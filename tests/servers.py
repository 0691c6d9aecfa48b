"""Real servers that tests start for themselves, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from tests.jobs import wait_until

COMMAND = [sys.executable, "-m", "cxr_triage"]

every_store = pytest.mark.parametrize("image_store_url", ["folder", "s3"], indirect=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def require_program(name):
    """Its path. Skips the test, by the program's name, where it is not installed."""
    return shutil.which(name) or pytest.skip(f"`{name}` is not installed")


def answers(url, **options):
    try:
        return httpx2.get(url, trust_env=False, **options).is_success
    except httpx2.TransportError:
        return False


class Cluster:
    """A new PostgreSQL cluster in a folder. Its `url` names no database."""

    def __init__(self, folder, *, fsync=False):
        pytest.importorskip("psycopg", reason="PostgreSQL tests need the `postgres` extra")
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.initdb = Path(debian[-1] if debian else require_program("initdb")).resolve()
        self.folder = folder
        self.user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self.user:
            shutil.chown(folder, self.user)
        port = free_port()
        self.url = f"postgresql://test@127.0.0.1:{port}"
        self.options = f"-h 127.0.0.1 -p {port} -k '' -c fsync={fsync} -c timezone=Asia/Tokyo"
        self._run("initdb", "-Utest", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N")

    def start(self):
        self._run("pg_ctl", "start", "--wait", "-l", f"{self.folder}/log", "-o", self.options)

    def stop(self):
        """As a crash would: the next start recovers from the write-ahead log."""
        if self.is_running():
            self._run("pg_ctl", "stop", "--mode=immediate")

    def is_running(self):
        return Path(self.folder, "data/postmaster.pid").exists()

    def _run(self, program, *arguments):
        command = [self.initdb.with_name(program), "-D", f"{self.folder}/data", *arguments]
        subprocess.run(
            command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )


@contextmanager
def run_postgresql():
    """A new cluster's URL, without a database name. Skips the test where there is no server."""
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(folder)
        cluster.start()
        try:
            yield cluster.url
        finally:
            cluster.stop()


@contextmanager
def run_s3():
    """MinIO, as the `AWS_*` variables that lead to it. Skips the test where there is none."""
    pytest.importorskip("s3fs", reason="S3 tests need the `s3` extra")
    program = require_program("minio")
    address, secret = f"127.0.0.1:{free_port()}", secrets.token_hex()
    environment = {
        "PATH": os.defpath,
        "MINIO_ROOT_USER": "test",
        "MINIO_ROOT_PASSWORD": secret,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [program, "server", "--quiet", "--address", address, f"{folder}/data"],
            env=environment | {"HOME": folder},
        ) as process,
    ):
        try:
            wait_until(lambda: answers(f"http://{address}/minio/health/cluster"))
            yield {
                "AWS_ENDPOINT_URL": f"http://{address}",
                "AWS_ACCESS_KEY_ID": "test",
                "AWS_SECRET_ACCESS_KEY": secret,
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            process.kill()


@contextmanager
def run_service(data_dir, *, command=COMMAND, cwd=None, **variables):
    """`cxr-triage serve` with the shipped bundle: its `process`, `url`, `welcome` and `log`."""
    environment = {**os.environ, "CXR_TRIAGE_DATA_DIR": str(data_dir), **variables}
    log = Path(data_dir).with_suffix(".log")
    with (
        log.open("a") as errors,
        subprocess.Popen(
            [*command, "serve", "--port", "0"],
            cwd=cwd,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        try:
            welcome = ""
            while "/api/v1/cases" not in welcome:
                line = process.stdout.readline()
                assert line, log.read_text()
                welcome += line
            url = next(word for word in welcome.split() if word.startswith("http"))
            yield SimpleNamespace(process=process, url=url, welcome=welcome, log=log)
        finally:
            process.terminate()
