import json
import os
import subprocess

import pytest

from cxr_triage.work import run_worker
from tests.batches.support import ROUTE, radiographs, write_cd, write_folder
from tests.browser import serve
from tests.servers import COMMAND, free_port


@pytest.fixture
def submit(app, key_for, record):
    key = key_for("integration")["Authorization"].split()[1]
    with serve(app) as url, run_worker(record):
        # Nothing listens at the proxy, so honouring it would fail every test.
        variables = {"CXR_TRIAGE_API_KEY": key, "HTTP_PROXY": f"http://127.0.0.1:{free_port()}"}
        yield lambda *arguments: subprocess.run(
            [*COMMAND, "submit", "--url", url, *map(str, arguments)],
            env=os.environ | variables | {"NO_PROXY": "", "no_proxy": ""},
            capture_output=True,
            text=True,
        )


def test_a_cd_gives_a_table_and_a_csv(submit, tmp_path):
    result = submit(write_cd(tmp_path / "cd"), "--csv", tmp_path / "results.csv")
    assert result.returncode == 0, result.stderr
    rows = [line.split() for line in result.stdout.splitlines() if line.startswith("cd/")]
    assert [row[1:3] for row in rows] == [["predict", "normal"]] * 2
    assert "Judging" in result.stderr
    assert "2 judged, 7 skipped." in result.stderr
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 10


def test_a_failed_file_is_a_json_line_and_exit_1(submit, tmp_path):
    folder = write_folder(tmp_path / "in", radiographs(1) | {'a "b";\n.txt': b"?"})
    (folder / "gone").symlink_to("nowhere")
    result = submit(folder, "--json")
    good, bad = map(json.loads, result.stdout.splitlines())
    assert (good["source"], good["label"], "error" in good) == ("in/0.dcm", "normal", False)
    assert (bad["source"], bad["error"]["code"]) == ("in/a %22b%22;%0A.txt", "not_an_image")
    assert (result.returncode, "Left out" in result.stderr) == (1, True)


def test_no_wait_gives_the_batchs_id(submit, client, tmp_path):
    result = submit(write_folder(tmp_path / "in", radiographs(1)) / "0.dcm", "--no-wait")
    assert client.get(f"{ROUTE}/{result.stdout.strip()}").json()["files"][0]["source"] == "0.dcm"


def test_a_wrong_key_or_address_is_named(submit, tmp_path):
    folder = write_folder(tmp_path / "in", radiographs(1))
    assert "(invalid_key)" in submit(folder, "--key", "wrong").stderr
    for url in (f"http://127.0.0.1:{free_port()}", "127.0.0.1"):
        result = submit(folder, "--url", url)
        assert (result.returncode, "(unreachable)" in result.stderr) == (1, True)
