"""schemathesis against every route: the API's, and the pages' that OpenAPI leaves out."""

import pytest
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute, RouteContext, iter_route_contexts
from hypothesis import HealthCheck, Phase, given, seed
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from cxr_triage.accounts.keys import create_key
from cxr_triage.accounts.principal import Role
from tests.browser import serve, session_headers
from tests.doubles import NARROW_MARGIN, assessment
from tests.radiographs import chest, dicom_bytes
from tests.servers import free_port
from tests.test_service import PUBLIC_PATHS

schemathesis = pytest.importorskip("schemathesis")

SEED = 20250301
EXAMPLES = 15


@schemathesis.serializer("multipart/related", "application/zip")
def _as_bytes(_context, value):
    return getattr(value, "data", None) or repr(value).encode()


@pytest.fixture
def settings(settings, tmp_path):
    peers = tmp_path / "peers.toml"
    peers.write_text(
        f'[[destinations]]\nname = "ris"\nkind = "hl7"\nhost = "127.0.0.1"\nport = {free_port()}'
    )
    return settings.model_copy(update={"peers_file": peers})


@pytest.fixture
def operations(app, monkeypatch):
    routes = [r for r in iter_route_contexts(app.routes) if isinstance(r.original_route, APIRoute)]
    with monkeypatch.context() as patch:
        patch.setattr(RouteContext, "include_in_schema", True, raising=False)
        document = get_openapi(title="Every route", version="0", routes=app.routes)
    found = [
        result.ok() for result in schemathesis.openapi.from_dict(document).get_all_operations()
    ]
    assert len(found) == sum(len(route.methods) for route in routes)
    return found


@pytest.fixture
def real_values(client, triage):
    """For path parameters, so that requests get past the 404 of a made-up id."""
    triage.answer = assessment("pneumonia", NARROW_MARGIN)
    case = client.post("/api/v1/cases", content=dicom_bytes(chest(0, 128, 128))).json()
    batch = client.post("/api/v1/batches", files={"files": dicom_bytes()}).json()
    return {"case_id": case["id"], "batch_id": batch["id"], "delivery_id": 1, "name": "ris"}


@pytest.mark.every_database
def test_no_request_gets_a_5xx_or_passes_without_credentials(app, operations, real_values):
    public = {path.replace(":path}", "}") for path in PUBLIC_PATHS}
    faults, served = {}, set()

    def try_out(operation, url):
        # New ones each time, since some routes revoke keys and end sessions.
        with app.state.database.writing() as session:
            key = create_key(session, "generated", Role.ADMIN, actor="test")
        user = session_headers(app, "admin", f"generated{operations.index(operation)}")
        requests = st.one_of(
            operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
        )
        admins = st.sampled_from([{"Authorization": f"Bearer {key}"}, user])
        strangers = st.sampled_from(
            [{}, {"Authorization": f"Bearer {key}x"}, {"Cookie": f"{user['Cookie']}x"}]
        )

        @seed(SEED)
        @hypothesis_settings(
            max_examples=EXAMPLES,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(requests, st.booleans(), admins, strangers)
        def send(request, invent_ids, admin, stranger):
            request.headers.pop("Authorization", None)
            if not invent_ids:
                for name in request.path_parameters.keys() & real_values.keys():
                    request.path_parameters[name] = real_values[name]
            call = {"base_url": url, "allow_redirects": False, "timeout": 60}
            refused = request.call(headers=stranger, **call).status_code
            answered = request.call(headers=admin, **call).status_code
            # An id with a slash in it, or none at all, leads to no route or to another.
            refusals = (401, 404, 405, 307) if invent_ids and request.path_parameters else (401,)
            if (
                answered >= 500
                or refused >= 500
                or not (operation.path in public or refused in refusals)
            ):
                faults[operation.label] = (refused, answered, request.as_curl_command())
            if answered < 300:
                served.add(operation.label)

        send()

    with serve(app) as url:
        for operation in operations:
            try_out(operation, url)
    assert faults == {}
    assert len(served) > len(operations) / 2
