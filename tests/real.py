"""Real radiographs: pydicom-data's, and the corpus where it lies beside the repository."""

import csv
from importlib import metadata
from pathlib import Path

import pytest

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/data is not here")


def pydicom_sample(name):
    return Path(metadata.distribution("pydicom-data").locate_file(f"data_store/data/{name}"))


def corpus_rows(manifest, split):
    with (CORPUS / manifest).open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    return [{**row, "path": CORPUS / row["path"]} for row in rows]
