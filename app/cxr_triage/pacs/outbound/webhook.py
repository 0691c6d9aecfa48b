"""A report as a JSON event, signed as Standard Webhooks 1.0 says."""

import base64
import hmac
import json
import time
import uuid
from datetime import datetime
from typing import Any

from cxr_triage import NOTICE
from cxr_triage.cases.schemas import HeaderView
from cxr_triage.database import now
from cxr_triage.pacs.outbound.destinations import WebhookDestination, decode_webhook_secret
from cxr_triage.pacs.outbound.http import exchange
from cxr_triage.pacs.outbound.report import Report


def send(destination: WebhookDestination, report: Report) -> None:
    data = write_data(report, identify_patient=destination.identify_patient)
    _post(destination, report.message_id, f"result.{report.status}", report.issued_at, data)


def probe(destination: WebhookDestination) -> str:
    _post(destination, uuid.uuid4(), "destination.test", now(), {"destination": destination.name})
    return "Accepted a signed destination.test event."


def write_data(report: Report, *, identify_patient: bool) -> dict[str, Any]:
    case, review = report.case, report.review
    data: dict[str, Any] = {
        "report_id": str(report.id),
        "version": report.version,
        "status": report.status,
        "case_id": case.id,
        "author": "radiologist" if review else "model",
        "appearance": report.appearance.code,
        "priority": report.priority,
        "confidence": report.confidence,
        "reasons": report.reasons,
        "follow_up": review and review.follow_up,
        "model": {"id": case.model_id},
        "text": " ".join([report.headline, *report.describe(free_text=False)]),
        "notice": NOTICE,
    }
    if identify_patient:  # A note can name the patient too.
        header = HeaderView.model_validate(case).model_dump(mode="json")
        data |= {"header": header, "reader": report.reader, "note": review and review.note}
    return data


def _post(
    to: WebhookDestination, message_id: uuid.UUID, kind: str, at: datetime, data: dict[str, Any]
) -> None:
    body = json.dumps({"type": kind, "timestamp": at.isoformat(), "data": data}).encode()
    # The time of this attempt: receivers turn an old one away as a replay.
    stamp = str(int(time.time()))
    signed = f"{message_id}.{stamp}.".encode() + body
    signature = base64.b64encode(hmac.digest(decode_webhook_secret(to.secret), signed, "sha256"))
    headers = {
        "Content-Type": "application/json",
        "webhook-id": str(message_id),
        "webhook-timestamp": stamp,
        "webhook-signature": f"v1,{signature.decode()}",
    }
    exchange(to, to.timeout_seconds, "POST", content=body, headers=headers).check(to)
