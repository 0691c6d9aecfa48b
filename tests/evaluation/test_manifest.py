from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from cxr_triage.evaluation.manifest import (
    ManifestError,
    Row,
    assign_splits,
    read_manifest,
    summarise,
)

CLEAN = "path,label,split,patient,age\ni/é.png,normal,train,7,45.5\ni/b c.png,covid19,test,8,\n"


def read(folder, content, name="manifest.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_manifest(folder / name)


def clean_rows(folder):
    return [
        Row(folder / "i/é.png", "normal", "train", patient="7", age=45.5),
        Row(folder / "i/b c.png", "covid19", "test", patient="8"),
    ]


def refusal(folder, content, name="manifest.csv"):
    with pytest.raises(ManifestError) as caught:
        read(folder, content, name)
    return caught.value


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " | ").encode("utf-8-sig"),
        CLEAN.replace(",", ";").replace("45.5", "45,5").replace("\n", "\r\n").encode("cp1252"),
        "sep=,\nStudies, March\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.encode("utf-16-le"),
        CLEAN + CLEAN,
        CLEAN.replace("8,\n", "8,#VALUE!\n"),
        "Notes,File Name,DIAGNOSIS,Set,Patient ID,Age (years)\n"
        '"a, b",i/é.png,No Finding,Training,7,45.5 yrs\n,i/b c.png,COVID-19 ,TEST,8,n/a\n',
    ],
)
def test_a_file_as_sites_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path, content) == clean_rows(tmp_path)


def test_a_spreadsheet_reads_like_a_clean_csv(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this audit"])
    sheet = book.create_sheet()
    for row in (
        [],
        ["Audit"],
        [None, "Image", "Class", "Split", "MRN", "Age"],
        [None, "i/é.png", "Normal", "train", 7, 45.5],
        [None, "i/b c.png", "Covid", "test", 8],
    ):
        sheet.append(row)
    book.save(tmp_path / "m.XLSX")
    assert read_manifest(tmp_path / "m.XLSX") == clean_rows(tmp_path)

    sheet.merge_cells("E4:E5")
    book.save(tmp_path / "m.XLSX")
    with pytest.raises(ManifestError, match="Patient '7' is in two splits"):
        read_manifest(tmp_path / "m.XLSX")

    sheet.unmerge_cells("E4:E5")
    sheet.append([None, "c.png", 1])
    book.save(tmp_path / "m.XLSX")
    with pytest.raises(ManifestError, match="line 6: the label '1'"):
        read_manifest(tmp_path / "m.XLSX")

    book.copy_worksheet(sheet)
    book.save(tmp_path / "m.XLSX")
    with pytest.raises(ManifestError, match="2 sheets"):
        read_manifest(tmp_path / "m.XLSX")


@pytest.mark.parametrize(
    "label",
    [
        "positive",
        "negative",
        "0",
        "1",
        "abnormal",
        "non-COVID",
        "COVID?",
        "COVID -",
        "covid/pneumonia",
    ],
)
def test_an_ambiguous_label_is_an_error_that_names_its_line(tmp_path, label):
    error = refusal(tmp_path, f"Title\n\npath,label\na.png,normal\nb.png,{label}\n")
    assert error.code == "ambiguous_label"
    assert f"line 5: the label {label!r}" in error.message


@pytest.mark.parametrize(
    ("content", "code", "named"),
    [
        (
            "path,label,split,patient\na,normal,train,P1\nb,ct,test,p1",
            "patient_in_two_splits",
            "'p1'",
        ),
        (
            "path,label,split\na.png,normal,train\nx/../a.png,normal,val",
            "file_in_two_splits",
            "a.png",
        ),
        ("path,label\na.png,normal\na.png,covid", "file_with_two_labels", "a.png"),
        ("path,diagnosis,finding\na,normal,normal", "ambiguous_column", "'finding'"),
        ("path,label,sex\na,normal,1", "ambiguous_sex", "line 2"),
        ("path,label,age\na,normal,40-50", "ambiguous_age", "line 2"),
        ("path,label\na,normal,covid", "malformed_manifest", "line 2"),
        ('path,label,source\na,normal,"x\nb,covid,y', "malformed_manifest", "line 2"),
        ("path,label\na,", "missing_label", "line 2"),
        ("a.png,normal", "manifest_without_header", "`label`"),
        (b"path,label\nM\x81ller.png,normal\n", "malformed_manifest", "UTF-8"),
        ("path,label", "empty_manifest", "manifest.csv"),
    ],
)
def test_a_fault_is_named(tmp_path, content, code, named):
    error = refusal(tmp_path, content)
    assert error.code == code
    assert named in error.message


def test_a_missing_or_damaged_manifest_is_a_clear_error(tmp_path):
    assert refusal(tmp_path, "not a zip", "m.xlsx").code == "malformed_manifest"
    with pytest.raises(ManifestError, match=r"gone\.csv cannot be read"):
        read_manifest(tmp_path / "gone.csv")


def test_facts_come_out_in_one_spelling(tmp_path):
    content = (
        "path,label,finding,Hospital,Projection,Gender,age\na,TB,x,North,AP supine,female,018M"
    )
    assert read(tmp_path, content) == [
        Row(tmp_path / "a", "other", source="north", view="AP", sex="F", age=1.5)
    ]


@pytest.mark.parametrize(
    "written",
    [
        "D:\\Audit\\images\\é.png",
        "\\\\server\\share\\images\\é.png",
        ".\\Images\\É.PNG",
        "/Users/qa/audit/images/e\u0301.png",
    ],
)
def test_a_path_from_another_machine_is_found_beside_the_manifest(tmp_path, written):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/é.png").touch()
    (row,) = read(tmp_path, f"path,label\n{written},normal")
    assert row.path.samefile(tmp_path / "images/é.png")


def test_a_path_that_could_mean_two_files_or_none_stays_as_written(tmp_path):
    for name in ("Ab.png", "aB.png"):
        (tmp_path / name).touch()
    names = ["ab.png", "gone/Ab.png", "x" * 300]
    rows = read(tmp_path, "path,label\n" + "".join(f"{name},normal\n" for name in names))
    assert [row.path for row in rows] == [tmp_path / name for name in names]


def test_linked_folders_are_followed_once(tmp_path):
    for folder in ("store", "site/normal"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "store/a.png").touch()
    (tmp_path / "store/loop").symlink_to(tmp_path / "store")
    (tmp_path / "site/normal/march").symlink_to(tmp_path / "store")
    assert read_manifest(tmp_path / "site") == [Row(tmp_path / "site/normal/march/a.png", "normal")]


def test_folders_name_the_split_and_the_label(tmp_path):
    wanted = {"Train/NORMAL/a.png", "Test/COVID-19/study/IM1", "Viral Pneumonia/b.dcm"}
    clutter = {
        "Train/NORMAL/Thumbs.db",
        "Train/NORMAL/._a.png",
        "Test/COVID-19/masks/c.png",
        "x.md",
        "evaluation-1/report.html",
    }
    for name in wanted | clutter:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert summarise(read_manifest(tmp_path)) == {
        "all": {"site": {"pneumonia": 1}},
        "test": {"site": {"covid19": 1}},
        "train": {"site": {"normal": 1}},
    }
    (tmp_path / "positive").mkdir()
    (tmp_path / "positive/d.png").touch()
    with pytest.raises(ManifestError, match="'positive'"):
        read_manifest(tmp_path)


def test_splits_are_assigned_by_patient_in_the_same_shares_for_each_label():
    rows = [Row(Path(f"n{i}"), "normal", patient=f"n{i // 2}") for i in range(200)]
    rows += [Row(Path(f"c{i}"), "covid19") for i in range(10)]
    rows += [Row(Path("x"), "other", "test", patient="X"), Row(Path("y"), "other", patient="x")]
    shares = {"train": 0.8, "val": 0.2}
    assigned = assign_splits(rows, shares, seed=1)

    assert Counter((row.label, row.split) for row in assigned) == {
        ("normal", "train"): 160,
        ("normal", "val"): 40,
        ("covid19", "train"): 8,
        ("covid19", "val"): 2,
        ("other", "test"): 2,
    }
    assert len({(row.patient_key, row.split) for row in assigned}) == 111
    assert assign_splits(rows[::-1], shares, seed=1) == assigned[::-1]
    assert assign_splits(rows, shares, seed=2) != assigned
