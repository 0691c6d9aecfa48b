import os
import subprocess

import httpx2
import pytest
from fastapi.testclient import TestClient

from cxr_triage.service import create_app
from tests.batches.support import accepted
from tests.jobs import wait_until
from tests.pacs.outbound.receivers import run_http, webhook_to, write_peers
from tests.radiographs import chest, dicom_bytes
from tests.servers import COMMAND, run_service


def test_a_worker_that_would_not_see_the_images_does_not_start(tmp_path):
    environment = os.environ | {"CXR_TRIAGE_DATA_DIR": str(tmp_path / "elsewhere")}
    result = subprocess.run([*COMMAND, "worker"], env=environment, capture_output=True, text=True)
    assert (result.returncode, "CXR_TRIAGE_IMAGE_STORE_URL" in result.stderr) == (1, True)


def test_a_worker_without_the_servers_peers_file_makes_no_case(settings, triage, key_for, tmp_path):
    command = [*COMMAND, "worker"]
    environment = os.environ | {"CXR_TRIAGE_DATA_DIR": str(settings.data_dir)}
    (settings.data_dir / "originals").mkdir(exist_ok=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with run_http() as web, subprocess.Popen(command, env=environment, **pipes) as early:
        try:
            assert "is working" in early.stdout.readline()
            peers_file = write_peers(tmp_path / "peers.toml", [webhook_to(web)])
            server = create_app(settings.model_copy(update={"peers_file": peers_file}), triage)
            with TestClient(server, headers=key_for("admin")) as client:
                location = accepted(client, {"one": dicom_bytes()})
                errors = early.communicate(timeout=60)[1]
                assert client.get(location).json()["waiting"] == 1
                assert client.get("/api/v1/cases").json()["items"] == []
        finally:
            early.kill()
    assert (early.returncode, "CXR_TRIAGE_PEERS_FILE" in errors) == (1, True)
    late = subprocess.run(command, env=environment, timeout=60, **pipes)
    assert (late.returncode, late.stdout, "CXR_TRIAGE_PEERS_FILE" in late.stderr) == (1, "", True)


@pytest.mark.every_database
def test_a_second_worker_finishes_the_batch_of_one_that_was_killed(settings, database_url, key_for):
    variables = {
        "CXR_TRIAGE_DATA_DIR": str(settings.data_dir),
        "CXR_TRIAGE_DATABASE_URL": database_url or "",
        "CXR_TRIAGE_WORKER_TIMEOUT_SECONDS": "2",
        "CXR_TRIAGE_SERVE_RUNS_JOBS": "false",
    }
    files = {f"Example^Patient {seed}": dicom_bytes(chest(seed)) for seed in range(100)}

    def work_until(condition, end):
        command, environment = [*COMMAND, "worker"], os.environ | variables
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
            try:
                wait_until(condition, 120)
            finally:
                end(process)
            assert b"Example" not in process.stderr.read()
        return process.returncode

    with (
        run_service(settings.data_dir, **variables) as service,
        httpx2.Client(base_url=service.url, headers=key_for("admin"), trust_env=False) as client,
    ):
        location = accepted(client, files)

        def cases():
            return client.get("/api/v1/cases", params={"limit": 500}).json()["items"]

        work_until(cases, subprocess.Popen.kill)
        assert client.get(location).json()["waiting"] > 0
        status = work_until(
            lambda: client.get(location).json()["status"] == "done", subprocess.Popen.terminate
        )
        results = client.get(location).json()["files"]
        assert status == 0
        assert sorted(file["case_id"] for file in results) == sorted(case["id"] for case in cases())
        assert [file["resend"] for file in results] == [False] * 100
