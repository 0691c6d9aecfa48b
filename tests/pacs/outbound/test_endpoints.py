import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from cxr_triage.accounts.principal import Role
from cxr_triage.accounts.tables import AuditEvent
from tests.pacs.outbound.receivers import webhook_to

ROUTES = [
    ("GET", "/deliveries"),
    ("GET", "/api/v1/deliveries"),
    ("GET", "/api/v1/destinations"),
    ("POST", "/api/v1/destinations/hook/retry"),
    *(("POST", f"/api/v1/deliveries/1/{verb}") for verb in ("retry", "release", "dismiss")),
]


def test_only_an_admin_is_let_in(start, web):
    service = start(webhook_to(web))
    reader, stranger = service.sign_in("reader", Role.RADIOLOGIST), TestClient(service.app)
    for method, path in ROUTES:
        assert stranger.request(method, path).status_code == 401
        assert stranger.request(method, path, headers=reader).status_code == 403


@pytest.mark.every_database
def test_filters_and_pages(start, web):
    web.answer = lambda request: (422 if request.path == "/b" else 200, b"")
    service = start(webhook_to(web, name="a"), webhook_to(web, name="b", url=f"{web.url}/b"))
    cases = [service.receive(StudyInstanceUID=f"2.25.{n}") for n in range(1, 4)]
    service.send()
    assert service.deliveries("state", destination="b") == [("failed",)] * 3
    assert service.deliveries("destination", case_id=cases[1]) == [("a",), ("b",)]
    query, seen = {"state": ["sent", "failed"], "limit": 4}, []
    for _ in range(2):
        page = service.client.get("/api/v1/deliveries", params=query).json()
        seen += [item["id"] for item in page["items"]]
        query["cursor"] = page["next"]
    assert (seen, page["next"]) == ([6, 5, 4, 3, 2, 1], None)
    a, b = service.client.get("/api/v1/destinations").json()["items"]
    assert (a["failed"], bool(a["last_sent_at"]), b["failed"], b["last_sent_at"]) == (
        0,
        True,
        3,
        None,
    )


def test_bad_requests(start, web):
    service = start(webhook_to(web))
    service.receive()
    service.send()
    codes = {
        "deliveries/9/retry": "delivery_not_found",
        f"deliveries/{2**70}/retry": "invalid_request",
        "destinations/nobody/retry": "destination_not_found",
        **{f"deliveries/1/{verb}": "wrong_state" for verb in ("retry", "release", "dismiss")},
    }
    assert {path: service.post(path).json()["code"] for path in codes} == codes
    assert service.client.get("/api/v1/deliveries?destination=%00").status_code == 422


def test_a_peers_words_are_audited_and_never_logged(start, web, capfd):
    web.answer = lambda request: (
        (422, b"No such patient: PID-0001\0") if len(web.requests) == 1 else (200, b"")
    )
    service = start(webhook_to(web))
    case = service.receive()
    service.send()
    assert service.deliveries("answer") == [("No such patient: PID-0001",)]
    service.post("deliveries/1/retry")
    service.send()
    with service.record.database.reading() as session:
        events = select(AuditEvent.action).filter_by(case_id=case).order_by(AuditEvent.id)
        actions = session.scalars(events).all()
    assert actions[1:] == ["delivery.listed", "delivery.retried", "result.sent"]
    logged = "".join(capfd.readouterr())
    assert "delivery_failed" in logged and "PID-0001" not in logged
