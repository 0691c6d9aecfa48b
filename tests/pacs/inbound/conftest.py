import pytest

from tests.pacs.orthanc import run_orthanc
from tests.servers import free_port


@pytest.fixture(scope="package")
def running_orthanc():
    with run_orthanc() as orthanc:
        yield orthanc


@pytest.fixture
def orthanc(running_orthanc):
    running_orthanc.empty()
    return running_orthanc


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def peers():
    """The peers file's text. PORT stands for the `port` fixture."""
    return ""


@pytest.fixture
def settings(settings, peers, port, tmp_path):
    file = tmp_path / "peers.toml"
    file.write_text(peers.replace("PORT", str(port)))
    return settings.model_copy(update={"peers_file": file})
