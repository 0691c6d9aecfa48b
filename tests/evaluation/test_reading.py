import pytest

from cxr_triage.evaluation.manifest import ManifestError, Row
from cxr_triage.evaluation.reading import map_radiographs
from tests.radiographs import chest, png_bytes


def test_results_keep_their_rows_and_bad_files_stop_nothing(tmp_path):
    rows = [Row(tmp_path / f"{size}.png", "normal") for size in range(130, 180)]
    for row in rows[2:]:
        row.path.write_bytes(png_bytes(chest(rows=int(row.path.stem), columns=130)))
    rows[1].path.touch()

    mapped = map_radiographs(rows, lambda row, radiograph: radiograph.rows, "Reading")
    assert mapped.rows == rows[2:]
    assert mapped.results == list(range(132, 180))
    assert [(row, error.code) for row, error in mapped.unreadable] == [
        (rows[0], "unreadable_file"),
        (rows[1], "empty_file"),
    ]


def test_no_readable_file_is_an_error_that_names_the_first(tmp_path):
    with pytest.raises(ManifestError, match=r"gone\.png.*No such file"):
        map_radiographs([Row(tmp_path / "gone.png", "normal")], print, "Reading")
