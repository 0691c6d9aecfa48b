import csv
import io
from datetime import UTC, datetime

import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from cxr_triage.web.spreadsheet import csv_response


def download(rows):
    return TestClient(csv_response("a b.csv", ["one", "two"], rows)).get("/")


def cells(response, delimiter=","):
    text = io.StringIO(response.content.decode("utf-8-sig"), newline="")
    return list(csv.reader(text, delimiter=delimiter))[1:]


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-", "'-"),
        ("\t+1", "\t'+1"),
        ("a;=1", "a;'=1"),
        ("\uff1d1", "'\uff1d1"),
        ('Müller-Test, "A"', 'Müller-Test, "A"'),
        (-1.5, "-1.5"),
        (None, ""),
        (datetime(2025, 3, 1, tzinfo=UTC), "2025-03-01T00:00:00+00:00"),
    ],
)
def test_cells(value, cell):
    assert cells(download([(1, value)])) == [["1", cell]]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text('=+-@;,"\t\r\n a', max_size=6), max_size=20))
def test_no_cell_is_a_formula_under_any_list_separator(texts):
    response = download([("a", text) for text in texts])
    for delimiter in ",;\t":
        for row in cells(response, delimiter):
            assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row)


def test_a_long_download_is_whole_and_marked_as_utf8():
    response = download((number, "é") for number in range(30_000))
    assert response.content.startswith(b"\xef\xbb\xbfone,two\r\n")
    assert cells(response) == [[str(number), "é"] for number in range(30_000)]
    assert response.headers["Content-Disposition"] == 'attachment; filename="a%20b.csv"'
