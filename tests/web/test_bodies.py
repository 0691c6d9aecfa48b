"""These drive the application directly, to see how much of a body it asks for."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from cxr_triage.imaging import MAX_FILE_BYTES
from tests.radiographs import png_bytes

MEBIBYTE = bytes(2**20)
CASES, REVIEWS = "/api/v1/cases", "/api/v1/cases/0/reviews"


@pytest.fixture
def settings(settings):
    limits = {"intake_threads": 1, "max_waiting_uploads": 1, "upload_stall_seconds": 0.5}
    return settings.model_copy(update=limits)


async def post(app, path, headers, chunks):
    """Send the chunks, then fall silent."""
    answer = SimpleNamespace(chunks_read=0)

    async def receive():
        if answer.chunks_read == len(chunks):
            await asyncio.Event().wait()
        answer.chunks_read += 1
        return {"type": "http.request", "body": chunks[answer.chunks_read - 1], "more_body": True}

    async def send(message):
        if message.get("body"):
            problem = json.loads(message["body"])
            answer.problem = (problem["status"], problem["code"])

    raw = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": raw}
    await app(scope, receive, send)
    return answer


@pytest.mark.parametrize("path", [CASES, REVIEWS])
def test_no_body_is_read_before_authentication(app, path):
    answer = asyncio.run(post(app, path, {"Authorization": "Bearer wrong"}, [MEBIBYTE]))
    assert (answer.problem, answer.chunks_read) == ((401, "invalid_key"), 0)


def test_a_declared_length_past_the_limit_is_refused_unread(app, key_for):
    headers = key_for("admin") | {"Content-Length": str(MAX_FILE_BYTES + 1)}
    answer = asyncio.run(post(app, CASES, headers, [MEBIBYTE]))
    assert (answer.problem, answer.chunks_read) == ((413, "file_too_large"), 0)


@pytest.mark.parametrize(
    ("path", "code", "mebibytes"),
    [(CASES, "file_too_large", MAX_FILE_BYTES // 2**20), (REVIEWS, "body_too_large", 1)],
)
def test_an_undeclared_body_is_cut_off_at_the_limit(app, key_for, path, code, mebibytes):
    answer = asyncio.run(post(app, path, key_for("admin"), [MEBIBYTE] * 10_000))
    assert (answer.problem, answer.chunks_read) == ((413, code), mebibytes + 1)


def test_silent_uploads_time_out_and_a_crowd_is_turned_away(app, key_for):
    async def crowd():
        return await asyncio.gather(*(post(app, CASES, key_for("admin"), []) for _ in range(4)))

    problems = sorted(answer.problem for answer in asyncio.run(crowd()))
    assert problems == [(408, "upload_stalled")] * 2 + [(503, "overloaded")] * 2


def test_a_form_that_ends_early_is_not_a_case(client):
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + png_bytes()
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.post(CASES, content=part, headers=form).is_client_error
    assert client.post(CASES, content=part + b"\r\n--b--\r\n", headers=form).status_code == 201
