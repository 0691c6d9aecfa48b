import os
import subprocess

import httpx2
import pytest

from tests.batches.support import accepted
from tests.jobs import wait_until
from tests.radiographs import chest, dicom_bytes
from tests.servers import COMMAND, run_service


def test_a_worker_that_would_not_see_the_images_does_not_start(tmp_path):
    environment = os.environ | {"CXR_TRIAGE_DATA_DIR": str(tmp_path / "elsewhere")}
    result = subprocess.run([*COMMAND, "worker"], env=environment, capture_output=True, text=True)
    assert (result.returncode, "CXR_TRIAGE_IMAGE_STORE_URL" in result.stderr) == (1, True)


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
