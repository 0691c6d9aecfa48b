"""The batch API from the other side, for `cxr-triage submit`."""

import os
import secrets
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import httpx2

from cxr_triage.errors import CxrTriageError

BLOCK_BYTES = 2**20
# The answer to an upload comes only once all of it is stored.
TIMEOUT = httpx2.Timeout(600, connect=10)
PATIENCE_SECONDS = 300
RETRY_SECONDS = 5
ROUTE = "/api/v1/batches"

Json = dict[str, Any]


class BatchClient:
    def __init__(self, url: str, key: str, ca_file: Path | None) -> None:
        try:
            self._http = httpx2.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {key.strip()}"},
                verify=ssl.create_default_context(cafile=ca_file),
                timeout=TIMEOUT,
                trust_env=False,
            )
        except httpx2.InvalidURL, ssl.SSLError, UnicodeError:
            message = "Check --url, the key, and that --ca-file holds certificates in PEM form."
            raise CxrTriageError("invalid_setting", message) from None

    def close(self) -> None:
        self._http.close()

    def check(self) -> None:
        """So that a wrong address or key is told at once, and before any image leaves."""
        self._request("GET", ROUTE, params={"limit": 1})

    def send(self, files: Sequence[tuple[Path, str]], on_sent: Callable[[int], None]) -> Json:
        """Each file with its name. `on_sent` gets the bytes so far."""
        boundary = secrets.token_hex()
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}

        def post() -> httpx2.Response:
            form = _write_form(files, boundary, on_sent)
            return self._request("POST", ROUTE, content=form, headers=headers)

        batch: Json = _patiently(post).json()
        return batch

    def get(self, batch_id: str, **query: int) -> Json:
        response = _patiently(lambda: self._request("GET", f"{ROUTE}/{batch_id}", params=query))
        batch: Json = response.json()
        return batch

    def list_files(self, batch_id: str) -> Iterator[Json]:
        cursor = 0
        while cursor is not None:
            page = self.get(batch_id, cursor=cursor)
            yield from page["files"]
            cursor = page["next"]

    def get_csv(self, batch_id: str) -> bytes:
        return _patiently(lambda: self._request("GET", f"{ROUTE}/{batch_id}/results.csv")).content

    def cancel(self, batch_id: str) -> None:
        self._request("POST", f"{ROUTE}/{batch_id}/cancel")

    def _request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        address = self._http.base_url.copy_with(userinfo=b"")
        try:
            response = self._http.request(method, path, **options)
        except httpx2.TransportError as error:
            # A refused header would be quoted, and that header is the key.
            cause = "" if isinstance(error, httpx2.LocalProtocolError) else f": {error}"
            message = f"No answer from {address}{cause}. Check --url, and that `serve` is running."
            raise CxrTriageError("unreachable", message, status=503) from None
        media_type = response.headers.get("content-type", "")
        if response.is_success and media_type.startswith(("application/json", "text/csv")):
            return response
        code, message = "unexpected_answer", f"{address} answered {response.status_code}."
        if media_type == "application/problem+json":
            code, message = response.json().get("code", code), response.json().get("detail")
        raise CxrTriageError(code, message, status=response.status_code)


def _patiently(request: Callable[[], httpx2.Response]) -> httpx2.Response:
    """Outlasts an overload or a restart. A file that arrives twice is still one case."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return request()
        except CxrTriageError as error:
            if error.status not in (502, 503, 504) or time.monotonic() > deadline:
                raise
        time.sleep(RETRY_SECONDS)


def _write_form(
    files: Sequence[tuple[Path, str]], boundary: str, on_sent: Callable[[int], None]
) -> Iterator[bytes]:
    """httpx would want every file open at once."""
    sent = 0
    for path, name in files:
        # As browsers do it (the HTML standard's multipart/form-data encoding).
        quoted = os.fsencode(name.translate({0x22: "%22", 0x0A: "%0A", 0x0D: "%0D", 0x5C: "/"}))
        disposition = b'Content-Disposition: form-data; name="files"; filename="%b"' % quoted
        yield b"--%b\r\n%b\r\n\r\n" % (boundary.encode(), disposition)
        try:
            with path.open("rb") as file:
                while block := file.read(BLOCK_BYTES):
                    yield block
                    on_sent(sent := sent + len(block))
        except OSError as error:
            message = f"Cannot read {path}: {error.strerror}. Nothing was submitted."
            raise CxrTriageError("unreadable_file", message) from None
        yield b"\r\n"
    yield b"--%b--\r\n" % boundary.encode()
