import pytest

from cxr_triage.evaluation.manifest import ManifestError
from cxr_triage.evaluation.selection import select_rows


@pytest.fixture
def write(tmp_path):
    def manifest(name, *lines):
        (tmp_path / name).write_text("\n".join(["path,label,split,patient", *lines]))
        return tmp_path / name

    return manifest


def names(rows):
    return "".join(row.path.name for row in rows)


def test_held_out_splits_and_manifests_without_splits_are_reported(write):
    chests = write(
        "1.csv", "a,normal,train", "b,normal,test", "c,covid,external", "d,covid,val", "e,covid"
    )
    gates = write("2.csv", "f,ct,train", "g,ct,test")
    plain = write("3.csv", "h,limb")

    selection = select_rows([chests, gates, plain])
    assert names(selection.reported) == "bcgh"
    assert names(selection.training) == "a"
    assert selection.left_without_split == 1
    assert names(select_rows([chests, gates], ["Validation"]).reported) == "d"
    assert names(select_rows([chests, gates], ["val,external"]).reported) == "cd"


@pytest.mark.parametrize("asked", [[], ["test"], ["train", "tset"]])
def test_a_split_without_rows_is_an_error_that_lists_the_others(write, asked):
    with pytest.raises(ManifestError, match="from: train"):
        select_rows([write("1.csv", "a,normal,train")], asked)


def test_a_patient_may_not_be_in_two_splits_across_manifests(write):
    with pytest.raises(ManifestError, match="'p9'"):
        select_rows([write("1.csv", "a,normal,train,p9"), write("2.csv", "b,normal,test,p9")])
