"""Storing results by STOW-RS (PS3.18 10.5)."""

import io
import re
import uuid

from pydicom import Dataset, dcmwrite

from cxr_triage.pacs.outbound.destinations import StowDestination
from cxr_triage.pacs.outbound.dicom.status import PROCESSING_FAILURE, check_status
from cxr_triage.pacs.outbound.errors import PeerError, UnavailableError
from cxr_triage.pacs.outbound.http import Answer, exchange

FAILED_SOP_SEQUENCE, FAILURE_REASON = "00081198", "00081197"


def store(destination: StowDestination, objects: list[Dataset]) -> None:
    answer = _post(destination, objects)
    if reasons := _read_failures(answer):
        for reason in reasons:
            check_status(destination.address, reason, answer.text)
        return
    answer.check(destination)
    # Some archives answer in XML whatever is asked for, and list a failed instance by its UID too.
    names_failure = re.search(f"[\"']{FAILURE_REASON}[\"']", answer.text)
    if names_failure or (answer.status == 202 and not answer.text.strip()):
        message = f"{destination.address} did not say that it stored every object."
        raise PeerError("partly_stored", message, answer.text)
    if answer.text.strip() and not all(each.SOPInstanceUID in answer.text for each in objects):
        raise _not_dicomweb(destination, answer)


def probe(destination: StowDestination) -> str:
    answer = _post(destination, [])
    if answer.status not in (400, 409):  # Some archives mind a request with no instance.
        answer.check(destination)
        if "<html" in answer.text.lower():
            raise _not_dicomweb(destination, answer)
    return f"Answered a STOW-RS request that held no instance with {answer.status}."


def _post(to: StowDestination, objects: list[Dataset]) -> Answer:
    boundary = uuid.uuid4().hex
    body = io.BytesIO()
    for result in objects:
        file = io.BytesIO()
        dcmwrite(file, result, enforce_file_format=True)
        body.write(f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode())
        body.write(file.getvalue() + b"\r\n")
    body.write(f"--{boundary}--\r\n".encode())
    headers = {
        "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        "Accept": "application/dicom+json",
    }
    # Not to /studies/UID: the archive's access log need not hold the study.
    content = body.getvalue()
    return exchange(to, to.timeout_seconds, "POST", "studies", headers=headers, content=content)


def _read_failures(answer: Answer) -> list[int]:
    failed = answer.json().get(FAILED_SOP_SEQUENCE, {}).get("Value", [])
    reasons = (item.get(FAILURE_REASON, {}).get("Value") or [0] for item in failed)
    return [int(values[0]) or PROCESSING_FAILURE for values in reasons]


def _not_dicomweb(to: StowDestination, answer: Answer) -> UnavailableError:
    message = f"The answer from {to.address} is not a STOW-RS receipt. Check `url`."
    return UnavailableError("wrong_url", message, answer.text)
