import gzip
import io
import tarfile

import pytest

from cxr_triage.imaging import ImageError, read_radiograph
from tests.batches.support import zip_bytes


def tar_bytes():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.dcm"))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "ending"),
    [
        (zip_bytes({"a.dcm": b"?"}), "send it as a batch."),
        (gzip.compress(b"?"), "unpack it first."),
        (tar_bytes(), "unpack it first."),
        (b"%PDF-1.7\n", "a PDF: export the radiograph itself."),
        (b"\0\0\0\x18ftypheic", "AVIF picture: export the radiograph itself."),
        (b"Dear colleague,", "BMP or WebP."),
    ],
    ids=["zip", "gzip", "tar", "pdf", "heic", "text"],
)
def test_a_file_sent_by_mistake_is_named(data, ending):
    with pytest.raises(ImageError) as raised:
        read_radiograph(data)
    assert raised.value.code == "not_an_image"
    assert raised.value.message.endswith(ending)
