"""Retries, outages and the order of versions."""

import threading
from datetime import datetime

import pytest

from cxr_triage.pacs.outbound import sending
from cxr_triage.work import count_jobs, run_worker
from cxr_triage.work.running import Unfinished
from tests.jobs import wait_until
from tests.pacs.outbound.receivers import events_at, hl7_to, webhook_to, write_peers


def receive_studies(service, count):
    return [service.receive(StudyInstanceUID=f"2.25.{service.images + 1}") for _ in range(count)]


@pytest.mark.every_database
def test_a_weekend_outage_loses_nothing_and_costs_little(start, web):
    web.answer = lambda request: (503, b"")
    service = start(webhook_to(web))
    for _ in range(12):
        receive_studies(service, 2)
        service.send(hours=7)
        service.send(seconds=1)
    assert len(web.requests) == 12
    (destination,) = service.client.get("/api/v1/destinations").json()["items"]
    assert (destination["waiting"], destination["outage"]["code"]) == (24, "busy")

    web.answer = lambda request: (200, b"")
    service.send(minutes=5)
    assert service.deliveries("state") == [("sent",)] * 24
    assert service.client.get("/api/v1/destinations").json()["items"][0]["outage"] is None


def test_waits_double(start, web):
    web.answer = lambda request: (500, b"")
    service = start(webhook_to(web))
    service.receive()
    times, wait = [], 0
    for _ in range(14):
        service.send(seconds=wait)
        created, due = map(datetime.fromisoformat, service.deliveries("created_at", "due_at")[0])
        wait = (due - created - service.ahead).total_seconds()
        times.append(wait)
    assert len(web.requests) == 14
    assert times[8] == pytest.approx(2 * times[7], rel=0.05)
    assert times[-1] == pytest.approx(3600, rel=0.05)


@pytest.mark.every_database
@pytest.mark.parametrize("status", [500, 503])
def test_after_a_week_it_fails_and_can_be_retried(start, web, status):
    web.answer = lambda request: (status, b"")
    service = start(webhook_to(web))
    receive_studies(service, 3)
    service.send(days=6, hours=23)
    assert service.deliveries("state") == [("waiting",)] * 3
    service.send(hours=2)
    assert service.deliveries("state") == [("failed",)] * 3
    web.answer = lambda request: (200, b"")
    assert service.post("destinations/hook/retry").json() == {"retried": 3}
    service.send()
    assert service.deliveries("state") == [("sent",)] * 3


@pytest.mark.parametrize("fault", [(403, b""), (422, b""), (500, b""), None])
def test_one_bad_message_holds_up_no_other(start, web, fault):
    service = start(webhook_to(web))
    bad, *_ = receive_studies(service, 3)
    web.answer = lambda request: fault if bad.encode() in request.body else (200, b"")
    service.send()
    service.send(seconds=10)
    assert [state == "sent" for (state,) in service.deliveries("state")] == [False, True, True]


def test_a_failed_preliminary_cannot_follow_the_final(start, web):
    web.answer = lambda request: (422, b"Unknown order")
    service = start(webhook_to(web))
    case = service.receive()
    service.send()
    ((number, answer),) = service.deliveries("id", "answer")
    assert answer == "Unknown order"
    web.answer = lambda request: (200, b"")
    service.review(case, "other")
    assert service.post(f"deliveries/{number}/retry").json()["code"] == "wrong_state"
    service.post("destinations/hook/retry")
    service.send(days=1)
    assert [event["status"] for event in events_at(web)[1:]] == ["final"]


def test_the_final_waits_while_the_peer_may_be_at_work_on_the_preliminary(start, web):
    web.answer = lambda request: len(web.requests) > 1 and (200, b"")
    service = start(webhook_to(web))
    case = service.receive()
    service.send()
    service.review(case, "normal")
    service.send(seconds=60)
    assert len(web.requests) == 1
    service.send(seconds=61)
    assert [event["status"] for event in events_at(web)] == ["preliminary", "final"]


def test_a_verdict_given_during_an_attempt_is_not_overtaken_by_its_retry(start, web):
    service = start(webhook_to(web))
    case = service.receive()

    def answer(request):
        if len(web.requests) > 1:
            return 200, b""
        service.review(case, "pneumonia")
        return 500, b""

    web.answer = answer
    service.send()
    service.send(days=1)
    assert [event["status"] for event in events_at(web)] == ["preliminary", "final"]
    assert service.deliveries("state") == [("superseded",), ("sent",)]


def test_a_verdict_amended_before_it_left_arrives_as_final(start, web):
    service = start(webhook_to(web))
    case = service.receive()
    service.review(case, "other", amends=service.review(case, "normal"))
    service.send()
    assert [(e["status"], e["appearance"]) for e in events_at(web)] == [("final", "other")]


@pytest.mark.every_database
def test_a_second_worker_leaves_an_attempt_in_progress_alone(start, web):
    service = start(webhook_to(web))
    receive_studies(service, 2)

    def answer(request):
        if len(web.requests) == 1:
            service.send()
        return 200, b""

    web.answer = answer
    service.send()
    assert service.deliveries("state", "attempts") == [("sent", 1)] * 2


def test_an_attempt_whose_worker_died_is_made_again(start, web, monkeypatch):
    def die(*_):
        raise Unfinished

    service = start(webhook_to(web))
    service.receive()
    with monkeypatch.context() as patch, pytest.raises(Unfinished):
        patch.setattr(sending.channels, "send", die)
        service.send()
    service.send()
    assert (web.requests, count_jobs(service.record.database)["deliveries", "delayed"]) == ([], 1)
    service.send(seconds=121)
    assert service.deliveries("state", "attempts") == [("sent", 2)]


def test_a_peers_file_that_a_worker_cannot_read_is_shown(start, web):
    service = start(webhook_to(web))
    service.receive()
    service.record.settings.peers_file.write_text("[[destinations")
    service.send()
    assert service.deliveries("state", "code") == [("waiting", "invalid_peers_file")]


def test_a_destination_missing_from_the_file_loses_nothing(start, web):
    service = start(webhook_to(web))
    service.receive()
    write_peers(service.record.settings.peers_file, [])
    service.send()
    assert service.deliveries("state", "code") == [("waiting", "unknown_destination")]
    assert service.client.get("/api/v1/destinations").json()["items"][0]["kind"] is None
    write_peers(service.record.settings.peers_file, [webhook_to(web)])
    service.send(minutes=1)
    assert service.deliveries("state") == [("sent",)]


def test_a_lost_original_is_named_and_a_resend_mends_it(start, web):
    service = start({"name": "pacs", "kind": "stow", "url": web.url})
    case = service.client.get(f"/api/v1/cases/{service.receive()}").json()
    service.record.images.delete(case["image"]["sha256"])
    service.send()
    assert service.deliveries("state", "code") == [("waiting", "original_damaged")]
    service.receive(data=service.original)
    service.send(minutes=1)
    assert service.deliveries("state") == [("sent",)]


@pytest.mark.every_database
def test_a_hung_destination_holds_up_no_other(start, web, ris):
    let_go = threading.Event()
    web.answer = lambda request: let_go.wait(60) and (200, b"")
    service = start(webhook_to(web), hl7_to(ris))
    with run_worker(service.record):
        try:
            receive_studies(service, 5)
            wait_until(lambda: len(ris.messages) == 5 and web.requests)
            assert len(web.requests) == 1
        finally:
            let_go.set()
        wait_until(lambda: service.deliveries("state") == [("sent",)] * 10)


@pytest.mark.parametrize("status", [500, 503])
def test_a_worker_retries_by_itself(start, web, status, monkeypatch):
    monkeypatch.setattr(sending, "SHORTEST_WAIT", sending.SHORTEST_WAIT / 100)
    web.answer = lambda request: (status if len(web.requests) < 3 else 200, b"")
    service = start(webhook_to(web))
    service.receive()
    service.work(delayed=True)
    assert service.deliveries("state", "attempts") == [("sent", 3)]
