"""Receivers on loopback, for tests and benchmarks. Each keeps what it was sent."""

import asyncio
import base64
import json
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

SECRET = "whsec_" + base64.b64encode(b"a test key of thirty-two bytes..").decode()


def write_peers(path, destinations, before=""):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
        return json.dumps(value, default=str)

    sections = (
        "[[destinations]]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in each.items())
        for each in destinations
    )
    path.write_text(before + "\n".join(sections))
    return path


def make_certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, its key, and a server's context."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = f"-x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", "req", *options.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    return SimpleNamespace(certificate=certificate, key=key, context=context)


@contextmanager
def run_http(tls=None):
    """`answer(request)` gives a status, a body and perhaps headers; or None, to hang up."""
    peer = SimpleNamespace(requests=[], answer=lambda request: (204, b""))

    class Handler(BaseHTTPRequestHandler):
        def handle_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = SimpleNamespace(
                method=self.command, path=self.path, headers=self.headers, body=body
            )
            peer.requests.append(request)
            if answer := peer.answer(request):
                status, body, *headers = answer
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in (("Content-Length", len(body)), *headers):
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = do_PUT = handle_request  # noqa: N815

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        peer.port = server.server_port
        peer.url = f"{'https' if tls else 'http'}://127.0.0.1:{peer.port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield peer
        finally:
            server.shutdown()


@contextmanager
def run_mllp(encoding="utf-8", tls=None):
    """python-hl7's server. `answer(message)` gives the acknowledgement; or None, to hang up."""
    mllp = pytest.importorskip("hl7.mllp", reason="HL7 tests need the hl7 package")
    peer = SimpleNamespace(messages=[], answer=lambda message: message.create_ack())

    async def receive(reader, writer):
        try:
            peer.messages.append(await reader.readmessage())
            if answer := peer.answer(peer.messages[-1]):
                writer.writeblock(str(answer).encode(encoding))
                await writer.drain()
        finally:
            writer.close()

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    starting = mllp.start_hl7_server(receive, "127.0.0.1", 0, encoding=encoding, ssl=tls)
    server = asyncio.run_coroutine_threadsafe(starting, loop).result()
    peer.port = server.sockets[0].getsockname()[1]
    try:
        yield peer
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def webhook_to(peer, **options):
    return {"name": "hook", "kind": "webhook", "url": peer.url, "secret": SECRET, **options}


def hl7_to(peer, **options):
    return {"name": "ris", "kind": "hl7", "host": "127.0.0.1", "port": peer.port, **options}


def fhir_to(peer, **options):
    return {"name": "ehr", "kind": "fhir", "url": f"{peer.url}/r4/", **options}


def dicom_to(orthanc, kind, **options):
    if kind == "stow":
        return {"name": kind, "kind": kind, "url": orthanc.dicomweb_url, **options}
    address = {"host": "127.0.0.1", "port": orthanc.dicom_port, "ae_title": orthanc.ae_title}
    return {"name": kind, "kind": kind, **address, **options}


def events_at(peer):
    return [json.loads(request.body)["data"] for request in peer.requests]
