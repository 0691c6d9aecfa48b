import json
import shutil

import pytest

from cxr_triage.triage import BundleError, load_bundle
from cxr_triage.triage.bundle import (
    ARRAYS,
    MANIFEST,
    MEMORY,
    NETWORK,
    SEEN,
    THRESHOLDS,
    WEIGHTS,
    save_bundle,
)

FILES = [MANIFEST, NETWORK, WEIGHTS, ARRAYS, THRESHOLDS, SEEN, MEMORY]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(load_bundle().folder, tmp_path / "bundle")


def refusal(folder):
    with pytest.raises(BundleError) as raised:
        load_bundle(folder)
    return raised.value


def save_again(bundle, folder):
    return save_bundle(
        folder,
        provenance=bundle.provenance,
        network=bundle.read(NETWORK),
        weights=bundle.read(WEIGHTS),
        stage_weights=bundle.stage_weights,
        density=bundle.density,
        chests=bundle.chests,
        calibration=bundle.calibration,
        seen=bundle.seen,
        memory=bundle.read(MEMORY),
    )


def test_a_bundle_written_again_keeps_its_id(tmp_path):
    bundle = load_bundle()
    assert save_again(bundle, tmp_path / "again").id == bundle.id


def test_a_bundle_is_never_replaced(copy):
    with pytest.raises(BundleError, match="already exists"):
        save_again(load_bundle(), copy)


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-20])
    error = refusal(copy)
    assert (error.code, name in error.message) == ("bundle_damaged", True)


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(copy, name):
    (copy / name).unlink()
    assert name in refusal(copy).message


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"format_version": 99}, "bundle_too_new"),
        ({"id": "0" * 16}, "bundle_damaged"),
        ({"classes": ["covid19", "pneumonia", "normal"]}, "bundle_damaged"),
    ],
)
def test_an_edited_manifest_is_refused(copy, change, code):
    manifest = json.loads((copy / MANIFEST).read_text())
    (copy / MANIFEST).write_text(json.dumps(manifest | change))
    assert refusal(copy).code == code


def test_the_shipped_bundle_is_small_and_names_no_machine():
    contents = [load_bundle().read(name) for name in FILES]
    assert sum(map(len, contents)) < 40e6
    assert not any(b"site-packages" in content for content in contents)
