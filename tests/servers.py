"""Real servers that tests start for themselves, on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

COMMAND = [sys.executable, "-m", "cxr_triage"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_postgresql():
    """A new cluster's URL, without a database name. Skips the test where there is no server."""
    pytest.importorskip("psycopg", reason="PostgreSQL tests need the `postgres` extra")
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("PostgreSQL's initdb is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [found[-1].resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N")
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c timezone=Asia/Tokyo"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "--options", options)
        try:
            yield f"postgresql://test@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def run_service(data_dir, **variables):
    """`cxr-triage serve` with the shipped bundle: its `process`, `url`, `welcome` and `log`."""
    environment = {**os.environ, "CXR_TRIAGE_DATA_DIR": str(data_dir), **variables}
    log = Path(data_dir).with_suffix(".log")
    with (
        log.open("a") as errors,
        subprocess.Popen(
            [*COMMAND, "serve", "--port", "0"],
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
            url = next(word for word in welcome.split() if word.startswith("http://"))
            yield SimpleNamespace(process=process, url=url, welcome=welcome, log=log)
        finally:
            process.terminate()
