import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from pydicom import uid

from cxr_triage.database import StoreUnavailableError
from tests.radiographs import chest, dicom_bytes
from tests.servers import require_program, wait_until

STUDY = "1.2.826.0.1.3680043.8.498.1"
RELATED = 'multipart/related; type="application/dicom"; boundary="EDGE"'


def dcmtk(program):
    """Not by the PATH, where pynetdicom's programs of the same names come first."""
    return Path(require_program("dcmdump")).with_name(program)


def film(seed=0, **tags):
    return dicom_bytes(chest(seed, 128, 128), **{"StudyInstanceUID": STUDY, **tags})


def ct_slice(seed=90, **tags):
    return film(seed, SOPClassUID=uid.CTImageStorage, Modality="CT", **tags)


def related(*files):
    head = b"--EDGE\r\nContent-Type: application/dicom\r\n\r\n"
    return b"".join(head + file + b"\r\n" for file in files) + b"--EDGE--"


def stow(client, *files, path="/dicomweb/studies", **headers):
    return client.post(path, content=related(*files), headers={"Content-Type": RELATED, **headers})


def cases(client):
    return client.get("/api/v1/cases").json()["items"][::-1]


def skipped(client):
    return [item["reason"] for item in client.get("/api/v1/skipped").json()["items"]][::-1]


def full_disk(*_):
    raise StoreUnavailableError("image_store_unavailable", "The image store failed: no space.")


@contextmanager
def serve_http(app):
    """The URL of an app whose lifespan the test client has already entered."""
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
