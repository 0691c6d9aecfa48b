import uuid

import fsspec
import pytest

from tests.radiographs import chest, dicom_bytes
from tests.servers import free_port, run_s3


@pytest.fixture(scope="session")
def s3():
    with run_s3() as variables:
        yield variables


@pytest.fixture
def image_store_url(request, monkeypatch):
    """See `tests.servers.every_store`."""
    if getattr(request, "param", "folder") == "folder":
        return None
    for name, value in request.getfixturevalue("s3").items():
        monkeypatch.setenv(name, value)
    bucket = uuid.uuid4().hex
    fsspec.filesystem("s3", skip_instance_cache=True, config_kwargs={"proxies": {}}).mkdir(bucket)
    return f"s3://{bucket}/originals"


@pytest.fixture
def settings(settings, image_store_url, tmp_path):
    """With one destination, `ris`, that is down."""
    peers = tmp_path / "peers.toml"
    peers.write_text(
        f'[[destinations]]\nname = "ris"\nkind = "hl7"\nhost = "127.0.0.1"\nport = {free_port()}'
    )
    return settings.model_copy(update={"image_store_url": image_store_url, "peers_file": peers})


@pytest.fixture
def add_case(client):
    """`add_case(seed, **tags)` posts a radiograph, and gives its case."""

    def add(seed, **tags):
        data = dicom_bytes(chest(seed, 128, 128), **tags)
        return client.post("/api/v1/cases", content=data).raise_for_status().json()

    return add
