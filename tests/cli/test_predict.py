import json
import os
import subprocess
import sys

import pytest

from tests.radiographs import png_bytes
from tests.real import pydicom_sample
from tests.servers import COMMAND


def predict(*arguments):
    return subprocess.run([*COMMAND, "predict", *arguments], capture_output=True, text=True)


def test_bad_files_do_not_stop_the_rest(tmp_path):
    real = pydicom_sample("RG1_UNCR.dcm").read_bytes()
    (tmp_path / "a").write_bytes(real[:-5000])
    (tmp_path / "b.txt").write_bytes(real)
    (tmp_path / "c.dcm").touch()
    os.mkfifo(tmp_path / "d")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / ".hidden").touch()

    done = predict(tmp_path, tmp_path / "missing", "--json")
    truncated, judged, *others = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1
    assert [line["error"]["code"] for line in (truncated, *others)] == [
        "truncated_pixel_data",
        "empty_file",
        "unreadable_file",
        "unreadable_file",
    ]
    assert judged["source"] == str(tmp_path / "b.txt")
    assert judged["label"] == (judged["leaning"] if judged["decision"] == "predict" else None)
    assert sum(judged["probabilities"].values()) == pytest.approx(1, abs=1e-5)
    nearest, second, _ = sorted(judged["distances"].values())
    assert judged["margin"] == pytest.approx(second - nearest, abs=1e-5)


def test_namesakes_get_their_own_private_overlays(tmp_path):
    for name in ("1/IM1", "2/im1", "3/IM1-2"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(png_bytes())
    for _ in range(2):  # The second run must not judge the first one's overlays.
        assert predict(tmp_path, "--overlays", tmp_path / "out").returncode == 0
    assert [file.stat().st_mode & 0o777 for file in (tmp_path / "out").iterdir()] == [0o600] * 3


def test_the_table_shows_a_name_as_text(tmp_path):
    (tmp_path / "a\x1b[2J\n.png").write_bytes(png_bytes())
    heading, row, notice = predict(tmp_path).stdout.splitlines()
    assert "Decision" in heading and "a?[2J?.png" in row and "not a diagnosis" in notice


def test_a_missing_bundle_is_a_plain_error(tmp_path):
    done = predict(pydicom_sample("RG1_UNCR.dcm"), "--bundle", tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("Error (bundle_not_found)")


def test_predict_loads_neither_torch_nor_the_server():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "predict"]
    log = subprocess.run([*command, pydicom_sample("RG1_UNCR.dcm")], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in log.stderr.splitlines()}
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "sqlalchemy", "fastapi", "sklearn"}
