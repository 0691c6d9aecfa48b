"""`cxr-triage sample`."""

from importlib import metadata

from typer.testing import CliRunner

from cxr_triage.cli import build_cli
from cxr_triage.imaging import read_radiograph


def run(*arguments):
    return CliRunner().invoke(build_cli(["sample"]), ["sample", *map(str, arguments)])


def test_gives_a_chest_radiograph_and_can_be_run_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = run().stdout.strip()
    assert path == "samples/chest.dcm"
    assert read_radiograph((tmp_path / path).read_bytes()).header.body_part == "CHEST"
    assert run().exit_code == 0


def test_never_overwrites(tmp_path):
    (tmp_path / "chest.dcm").write_bytes(b"mine")
    assert run(tmp_path).exception.code == "file_exists"
    assert (tmp_path / "chest.dcm").read_bytes() == b"mine"


def test_names_the_package_to_install(tmp_path, monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", missing)
    assert "pip install pydicom-data" in run(tmp_path).exception.message
