import json
import re
import signal
import socket
import ssl
import subprocess

import httpx2
import pytest

from cxr_triage.errors import CxrTriageError
from cxr_triage.operations.server import load_tls
from cxr_triage.settings import Settings
from tests.jobs import wait_until
from tests.radiographs import dicom_bytes
from tests.servers import answers, require_program, run_service


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder with `cert`, its `key`, and that key `encrypted`."""
    folder = tmp_path_factory.mktemp("tls")
    for arguments in (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1",
        "pkey -in key -out encrypted -aes256 -passout pass:secret",
    ):
        command = [require_program("openssl"), *arguments.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def test_with_a_certificate_it_speaks_only_tls_and_prints_a_link_that_works(tmp_path, pem):
    files = {"CXR_TRIAGE_TLS_CERT_FILE": f"{pem}/cert", "CXR_TRIAGE_TLS_KEY_FILE": f"{pem}/key"}
    trust = ssl.create_default_context(cafile=pem / "cert")
    with (
        run_service(tmp_path / "data", **files) as service,
        httpx2.Client(base_url=service.url, verify=trust, trust_env=False, timeout=60) as client,
    ):
        assert service.url.startswith("https://")
        assert "max-age" in client.get("/readyz").headers["Strict-Transport-Security"]
        assert not answers(f"{service.url.replace('https', 'http')}/readyz")
        token = re.search(rf"{service.url}/set-password#(\S+)", service.welcome)[1]
        assert client.post("/set-password/check", data={"token": token}).status_code == 200
    assert token not in service.log.read_text()


@pytest.mark.parametrize(
    ("cert", "key"), [("cert", None), (None, "key"), ("absent", "key"), ("cert", "encrypted")]
)
def test_unusable_tls_files_stop_the_start(pem, cert, key):
    settings = Settings(tls_cert_file=cert and pem / cert, tls_key_file=key and pem / key)
    with pytest.raises(CxrTriageError, match="CXR_TRIAGE_TLS_CERT_FILE"):
        load_tls(settings)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_finishes_the_upload_that_has_begun(tmp_path, stop):
    data = dicom_bytes()
    with run_service(tmp_path / "data") as service:
        key = re.search(r"Bearer cxr_[\w-]+", service.welcome)[0]
        with socket.create_connection(("127.0.0.1", httpx2.URL(service.url).port), 60) as sender:
            sender.sendall(
                f"POST /api/v1/cases HTTP/1.1\r\nHost: test\r\nAuthorization: {key}\r\n"
                f"Content-Length: {len(data)}\r\nExpect: 100-continue\r\n\r\n".encode()
            )
            assert b" 100 " in sender.recv(1000)
            service.process.send_signal(stop)
            wait_until(lambda: not answers(f"{service.url}/healthz"))
            sender.sendall(data)
            assert b" 201 " in sender.recv(1000)
        assert service.process.wait(60) == 0
    lines = [json.loads(line) for line in service.log.read_text().splitlines()]
    assert lines[-1]["event"] == "stopped"
    assert [line for line in lines if line["level"] == "error"] == []
