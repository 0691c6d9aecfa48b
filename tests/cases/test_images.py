import hashlib
import os
from pathlib import Path

import pytest

from cxr_triage.cases.images import ImageStore
from cxr_triage.errors import CxrTriageError
from cxr_triage.settings import Settings

DATA = bytes(range(256))
SHA256 = hashlib.sha256(DATA).hexdigest()


@pytest.mark.parametrize("url", [None, "memory://bucket/originals"])
def test_a_file_comes_back_whole_or_not_at_all(tmp_path, url):
    images = ImageStore(Settings(data_dir=tmp_path, image_store_url=url))
    images.put(SHA256, DATA)
    assert images.get(SHA256) == DATA

    images.filesystem.pipe_file(images.path(SHA256), DATA[:-1])
    for _ in range(2):
        with pytest.raises(CxrTriageError, match="missing or damaged"):
            images.get(SHA256)
        images.delete(SHA256)
    assert not images.filesystem.exists(images.path(SHA256))


def test_a_start_clears_what_a_crash_left_but_not_what_is_being_written(settings):
    incoming = Path(ImageStore(settings).root, "incoming")
    for name in ("abandoned", "current"):
        (incoming / name).touch()
    os.utime(incoming / "abandoned", (0, 0))
    ImageStore(settings)
    assert [path.name for path in incoming.iterdir()] == ["current"]


def test_everything_stored_is_private_whatever_the_umask(request, settings):
    previous = os.umask(0)
    try:
        request.getfixturevalue("record").images.put(SHA256, DATA)
    finally:
        os.umask(previous)
    paths = [settings.data_dir, *settings.data_dir.rglob("*")]
    assert {"cxr-triage.db", SHA256} <= {path.name for path in paths}
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
