import random
import struct
import tracemalloc
import zipfile

import pytest

from tests.batches.support import (
    ROUTE,
    outcomes,
    post,
    radiographs,
    read_folder,
    small,
    write_cd,
    zip_bytes,
)
from tests.radiographs import png_bytes

ONE = radiographs(1)


def patch_directory(data, offset, layout, value):
    """Change a field of the directory's last record (APPNOTE 4.3.12)."""
    data = bytearray(data)
    struct.pack_into(layout, data, data.rindex(b"PK\1\2") + offset, value)
    return bytes(data)


def test_zips_and_loose_files_mix(judge, monkeypatch):
    a, b, c, d = radiographs(4).values()
    files = {
        "first.dcm": a,
        "stored.zip": zip_bytes({"folder/": b"", "folder\\b": b}, zipfile.ZIP_STORED),
        "no name for a zip": zip_bytes({"c": c, "__MACOSX/._c": b"\0\5", "in.zip": zip_bytes(ONE)}),
        "empty.zip": zip_bytes({}),
        "lzma.zip": zip_bytes(ONE, zipfile.ZIP_LZMA),
        "locked.zip": patch_directory(zip_bytes(ONE), 8, "<H", 1),
        "crc.zip": patch_directory(zip_bytes(ONE), 16, "<I", 1),
        "cut.zip": zip_bytes(ONE)[:-30],
        "escape.zip": zip_bytes({"../a": a}),
        "report.docx": zip_bytes({"word/media/logo.png": png_bytes()}),
    }
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        files["64.zip"] = zip_bytes({"d": d})
    assert outcomes(judge(files)) == {
        "first.dcm": "judged",
        "stored.zip/folder/b": "judged",
        "no name for a zip/c": "judged",
        "no name for a zip/__MACOSX/._c": "system_file",
        "no name for a zip/in.zip": "nested_zip",
        "lzma.zip/0.dcm": "unsupported_zip",
        "locked.zip/0.dcm": "encrypted_zip",
        "crc.zip/0.dcm": "damaged_zip",
        "cut.zip": "damaged_zip",
        "escape.zip": "unsafe_zip",
        "report.docx": "not_an_image",
        "64.zip/d": "judged",
    }


def test_a_zip_may_be_the_body(client, finish_work):
    location = client.post(ROUTE, content=zip_bytes(ONE)).headers["location"]
    finish_work()
    assert outcomes(client.get(location).json()) == {"0.dcm": "judged"}


@pytest.mark.parametrize("form", ["zip", "zip in lower case", "folder"])
def test_a_patient_cd_gives_only_its_radiographs(client, judge, tmp_path, form):
    cd = read_folder(write_cd(tmp_path / "cd"))
    if form == "folder":
        files = {f"cd/{name}": data for name, data in cd.items()}
    else:
        rename = str if form == "zip" else str.lower
        files = {"cd.zip": zip_bytes({rename(name): data for name, data in cd.items()})}
    found = outcomes(judge(files | {"beside.png": png_bytes(small(7))}))
    assert found.pop("beside.png") == "judged"
    expected = ["directory", "judged", "judged", "other_modality", *["viewer_file"] * 5]
    assert sorted(found.values()) == expected
    assert len(client.get("/api/v1/cases").json()["items"]) == 3


def test_a_cds_damaged_radiograph_is_not_taken_for_its_viewer(judge, tmp_path):
    cd = read_folder(write_cd(tmp_path / "cd"))
    name = next(name for name in cd if name.startswith("PT"))
    batch = judge({"cd.zip": zip_bytes(cd | {name: bytes(5000)})})
    assert outcomes(batch)[f"cd.zip/{name}"] == "not_an_image"


@pytest.mark.parametrize("name", ["../a", "a/../../b", "/etc/a", "..\\a", "C:\\a", "a/../"])
def test_a_path_that_escapes_is_refused(client, staged, name):
    response = post(client, {"a.zip": zip_bytes(ONE | {name: b"x"})})
    assert (response.status_code, response.json()["code"], staged()) == (422, "unsafe_zip", [])


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (patch_directory(zip_bytes(ONE), 24, "<I", 2**31), "zip_bomb"),
        (patch_directory(zip_bytes({"a": b"1", "b": b"1"}), 42, "<I", 0), "zip_bomb"),
        # Cut off after a stored zip, whose own end must not pass for this one's.
        (zip_bytes({"in.zip": zip_bytes(ONE)}, zipfile.ZIP_STORED)[:-30], "damaged_zip"),
        (patch_directory(zip_bytes(ONE), 20, "<I", 2**30), "damaged_zip"),
        (zip_bytes({}), "missing_file"),
    ],
    ids=["expands", "overlaps", "cut", "overruns", "empty"],
)
def test_a_bad_zip_is_refused(client, staged, data, code):
    response = post(client, {"a.zip": data})
    assert (response.status_code, response.json()["code"], staged()) == (422, code, [])


def test_a_member_that_understates_its_size_is_never_inflated(judge):
    data = patch_directory(zip_bytes({"a": bytes(2**26)}), 24, "<I", 100_000)
    tracemalloc.start()
    try:
        assert outcomes(judge({"a.zip": data})) == {"a.zip/a": "damaged_zip"}
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_a_vast_directory_is_refused_before_it_is_parsed(client, change, monkeypatch):
    change(max_batch_files=100)
    data = zip_bytes({str(number): b"" for number in range(3000)})
    monkeypatch.delattr(zipfile, "ZipInfo")
    assert post(client, {"a.zip": data}).json()["code"] == "too_many_files"


def test_no_damage_to_a_zip_is_a_server_error(client, finish_work):
    chance, whole = random.Random(0), zip_bytes({"a": b"one" * 9, "é/b": b"two"})
    statuses = set()
    for _ in range(150):
        data = bytearray(whole)
        for _ in range(3):
            data[chance.randrange(4, len(data))] = chance.choice((0, 1, 127, 255))
        statuses.add(post(client, {"a.zip": bytes(data)}).status_code)
    assert {202, 422} <= statuses <= {202, 413, 422}
    finish_work()
    assert {batch["status"] for batch in client.get(ROUTE).json()["items"]} == {"done"}
