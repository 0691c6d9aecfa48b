import pytest

from cxr_triage import NOTICE
from tests.pacs.outbound.receivers import SECRET, events_at, run_http, webhook_to


def test_an_independent_library_verifies_it(start, web):
    library = pytest.importorskip("standardwebhooks", reason="standardwebhooks is not installed")
    web.answer = lambda request: (500 if len(web.requests) == 1 else 200, b"")
    service = start(webhook_to(web))
    case = service.receive("pneumonia")
    service.send()
    service.send(minutes=1)
    first, second = web.requests
    assert (first.body, first.headers["webhook-id"]) == (second.body, second.headers["webhook-id"])
    event = library.Webhook(SECRET).verify(second.body, dict(second.headers))
    assert event["type"] == "result.preliminary"
    assert (event["data"]["case_id"], event["data"]["notice"]) == (case, NOTICE)
    with pytest.raises(library.WebhookVerificationError):
        library.Webhook(SECRET).verify(second.body + b" ", dict(second.headers))


@pytest.mark.parametrize("asked", [False, True])
def test_it_names_the_patient_only_if_asked_to(start, web, asked):
    service = start(webhook_to(web, identify_patient=asked))
    service.review(service.receive(), "normal", note="Seen with Ms Example")
    service.send()
    body = web.requests[0].body.decode()
    facts = ("Example^Patient", "PID-0001", "ACC-0001", "1970-01-01", "2.25.1001", "Ms Example")
    assert [fact in body for fact in facts] == [asked] * len(facts)
    assert events_at(web)[0]["author"] == "radiologist"


def test_no_other_host_is_reached(start, web, monkeypatch):
    with run_http() as other:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        monkeypatch.setenv("NO_PROXY", "")
        web.answer = lambda request: (307, b"", ("Location", other.url))
        service = start(webhook_to(web, url=f"{web.url}/hook?key=hush"))
        service.receive()
        service.send()
    assert ([each.path for each in web.requests], other.requests) == (["/hook?key=hush"], [])
    assert service.deliveries("state", "code") == [("waiting", "wrong_url")]
    assert "hush" not in service.client.get("/api/v1/destinations").text


def test_a_renewed_certificate_needs_no_restart(start, certificates, tmp_path):
    right, wrong = certificates
    trusted = tmp_path / "trusted.pem"
    trusted.write_bytes(wrong.certificate.read_bytes())
    with run_http(tls=right.context) as web:
        service = start(webhook_to(web, tls={"ca_file": trusted}))
        service.receive()
        service.send()
        assert service.deliveries("code") == [("unreachable",)]
        trusted.write_bytes(right.certificate.read_bytes())
        service.send(minutes=1)
    assert service.deliveries("state") == [("sent",)]
