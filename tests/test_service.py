import os
import re
import subprocess
from contextlib import contextmanager

import httpx2
import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from sqlalchemy import text

from cxr_triage import service
from cxr_triage.cases.feature import Feature
from tests.real import pydicom_sample
from tests.servers import COMMAND, run_service

# Every other route must refuse a request that has no credentials.
PUBLIC_PATHS = {
    "/static/{package}/{path:path}",
    "/healthz",
    "/readyz",
    "/docs",
    "/docs/oauth2-redirect",
    "/openapi.json",
    "/",
    "/sign-in",
    "/set-password",
    "/set-password/check",
    "/sso/start",
    "/sso/callback",
}


def test_every_route_needs_credentials(app, anonymous):
    routes = [
        r for r in iter_route_contexts(app.routes) if r.methods and r.path not in PUBLIC_PATHS
    ]
    assert len(routes) >= 7
    for route in routes:
        for method in route.methods:
            response = anonymous.request(method, re.sub(r"{.*?}", "0", route.path))
            assert response.status_code == 401, route.path
            assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "code"),
    [
        ("GET", "/nowhere", {}, 404, "not_found"),
        ("DELETE", "/api/v1/cases/0", {}, 405, "method_not_allowed"),
        ("GET", "/api/v1/cases?limit=many", {}, 422, "invalid_request"),
        ("GET", "/api/v1/cases", {"headers": {"Authorization": ""}}, 401, "not_authenticated"),
        ("POST", "/api/v1/cases/0/reviews", {"json": {"label": "normal"}}, 404, "case_not_found"),
        ("POST", "/api/v1/cases/0/reviews", {"data": {"a": "b"}}, 415, "unsupported_media_type"),
        *(
            (
                "POST",
                "/api/v1/cases/0/reviews",
                {"content": body, "headers": {"Content-Type": "application/json"}},
                status,
                code,
            )
            for body, status, code in [
                (b"{", 422, "invalid_request"),
                (rb'{"label": "normal", "note": "\ud800"}', 422, "invalid_request"),
                (rb'{"label": "normal", "\ud800": 1}', 422, "invalid_request"),
                (b'{"note": "\xff"}', 400, "bad_request"),
            ]
        ),
    ],
)
def test_errors_are_problem_documents(client, method, path, options, status, code):
    response = client.request(method, path, **options)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json().keys() == {"type", "title", "status", "detail", "code"}
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert ("Allow" in response.headers) == (status == 405)


def test_the_docs_load_nothing_from_elsewhere(anonymous):
    links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", anonymous.get("/docs").text)
    assert len(links) == 4
    for link in links:
        assert re.match("/[^/]", link)
        assert anonymous.get(link).status_code == 200
    submit = anonymous.get("/openapi.json").json()["paths"]["/api/v1/cases"]["post"]
    assert submit["security"] == [{"API key": []}]
    assert "application/problem+json" in submit["responses"]["4XX"]["content"]


def test_no_request_reaches_a_telemetry_provider(request, monkeypatch):
    from opentelemetry import logs, metrics, trace

    asked = []
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    for api, kind in ((trace, "tracer"), (metrics, "meter"), (logs, "logger")):
        monkeypatch.setattr(api, f"get_{kind}_provider", lambda kind=kind: asked.append(kind))
    assert request.getfixturevalue("client").get("/api/v1/cases?limit=x").status_code == 422
    assert not asked


def test_readiness_follows_the_database(anonymous, record):
    assert anonymous.get("/readyz").status_code == 200
    with record.database.writing() as session:
        session.execute(text("DROP TABLE alembic_version"))
    response = anonymous.get("/readyz")
    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
    assert anonymous.get("/healthz").status_code == 200


def test_runners_wrap_the_serving(settings, triage, monkeypatch):
    steps = []

    @contextmanager
    def runner(record):
        steps.append("start")
        yield
        steps.append("stop")

    monkeypatch.setattr(service, "build_features", lambda _: [Feature(runners=[runner])])
    with TestClient(service.create_app(settings, triage)):
        steps.append("serve")
    assert steps == ["start", "serve", "stop"]


def test_a_real_radiograph_is_judged_by_the_shipped_bundle_and_survives_a_kill(tmp_path):
    with run_service(tmp_path / "data") as first:
        key = {"Authorization": re.search(r"Bearer cxr_[\w-]+", first.welcome)[0]}
        with pydicom_sample("RG1_UNCR.dcm").open("rb") as file:
            response = httpx2.post(
                f"{first.url}/api/v1/cases", files={"file": file}, headers=key, timeout=60
            )
        first.process.kill()
    case = response.json()
    assert response.status_code == 201
    assert case["distances"].keys() == {"normal", "pneumonia", "covid19"}

    with run_service(tmp_path / "data") as second:
        assert "keys create" in second.welcome
        assert "Bearer KEY" in second.welcome
        with httpx2.Client(base_url=f"{second.url}/api/v1/cases", headers=key, timeout=60) as api:
            assert api.get(case["id"]).json() == case
            assert api.get(f"{case['id']}/overlay.png").content.startswith(b"\x89PNG")
    assert case["header"]["patient_id"] not in second.log.read_text()


def test_a_damaged_bundle_stops_the_start(tmp_path):
    paths = {"CXR_TRIAGE_DATA_DIR": str(tmp_path / "data"), "CXR_TRIAGE_BUNDLE": str(tmp_path)}
    (tmp_path / "manifest.json").write_text("{")
    command = [*COMMAND, "serve", "--port", "0"]
    result = subprocess.run(
        command, env=os.environ | paths, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"Error \(\w+\): .*bundle.*\n", result.stderr)
