"""Fetching a study from a DICOMweb archive: QIDO-RS to find it, WADO-RS to retrieve it."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import quote, urlencode

import httpx2

from cxr_triage.cases.intake import Intake, Origin
from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.inbound.instances import receive_part
from cxr_triage.pacs.inbound.multipart import MEDIA_TYPE, PartReader
from cxr_triage.pacs.inbound.schemas import UID_PATTERN, FetchedInstance, FetchRequest, FetchResult
from cxr_triage.pacs.outbound.errors import PeerError, cannot_connect, no_answer
from cxr_triage.pacs.outbound.http import MAX_ANSWER_BYTES, Answer, get_client
from cxr_triage.pacs.peers import Archive, Peers

MAX_STUDIES = 20
_ACCESSION, _PATIENT_ID, _STUDY = "00080050", "00100020", "0020000D"


def choose_archive(peers: Peers, name: str | None) -> Archive:
    archives = {archive.name: archive for archive in peers.archives}
    if not archives:
        message = "No archive is named. Add [[archives]] to the file in CXR_TRIAGE_PEERS_FILE."
        raise CxrTriageError("no_archive", message, status=409)
    if name is None and len(archives) == 1:
        return peers.archives[0]
    if name not in archives:
        raise CxrTriageError("unknown_archive", f"Name one of the archives: {', '.join(archives)}.")
    return archives[name]


def fetch(intake: Intake, peers: Peers, request: FetchRequest, actor: str) -> FetchResult:
    """Take in every instance of the study. After a failure, fetching again adds no case twice."""
    archive = choose_archive(peers, request.archive)
    origin = Origin("fetch", archive.name, actor=actor)
    items = []
    for study_uid in _find_studies(archive, request):
        with closing(_retrieve(archive, study_uid)) as files:
            for data in files:
                items.append(FetchedInstance.of(receive_part(intake, data, origin, study_uid)))
    if not items:
        raise _not_found(archive)
    return FetchResult(archive=archive.name, items=items)


def _find_studies(archive: Archive, request: FetchRequest) -> list[str]:
    asked = {
        _ACCESSION: request.accession_number,
        _STUDY: request.study_instance_uid,
        _PATIENT_ID: request.patient_id,
    }
    keys = {tag: value for tag, value in asked.items() if value}
    # The patient's id is only checked here, which keeps it out of the archive's access log.
    plain = urlencode({tag: keys[tag] for tag in keys if tag != _PATIENT_ID}, quote_via=quote)
    # Orthanc 1.10 does not undo escapes, so a wildcard stands in for each on a second try.
    loose = re.sub("(%..)+", "*", plain)
    try:
        matches = _search(archive, plain) or (_search(archive, loose) if loose != plain else [])
        # Archives match loosely, and ignore a key that they do not support.
        exact = [one for one in matches if all(_get(one, tag) == keys[tag] for tag in keys)]
        patients = {_get(one, _PATIENT_ID) for one in exact}
        uids = sorted({_get(one, _STUDY) for one in exact})
    except ValueError, TypeError, LookupError, AttributeError, RecursionError:
        raise _bad_answer(archive, "It is not DICOM JSON. Check `url`.") from None
    if len(matches) > MAX_STUDIES:
        message = f"More than {MAX_STUDIES} studies match. Give the Study Instance UID."
        raise CxrTriageError("ambiguous_study", message, status=409)
    if len(patients) > 1:
        message = f"Studies of {len(patients)} patients match. Give the patient's id as well."
        raise CxrTriageError("ambiguous_study", message, status=409)
    if not all(re.fullmatch(UID_PATTERN, uid) for uid in uids):
        raise _bad_answer(archive, "A study's UID is not a valid one.")
    return uids


def _search(archive: Archive, query: str) -> Any:
    query += f"&limit={MAX_STUDIES + 1}"
    body = bytearray()
    with _request(archive, "studies", "application/dicom+json", query) as response:
        Answer(response.status_code, "").check(archive)
        for piece in response.iter_bytes():
            body += piece
            if len(body) > MAX_ANSWER_BYTES:
                raise _bad_answer(archive, "It is far too long.")
    return json.loads(body.decode(errors="replace") or "[]")  # No match may be a 204.


def _get(match: Any, tag: str) -> str:
    values = match.get(tag, {}).get("Value") or [""]
    return str(values[0] or "").strip(" \0")


def _retrieve(archive: Archive, study_uid: str) -> Generator[bytes]:
    # As stored, if the archive can; if not, in its default syntax, which is uncompressed.
    for accept in (f"{MEDIA_TYPE}; transfer-syntax=*", MEDIA_TYPE):
        with _request(archive, f"studies/{study_uid}", accept) as response:
            status = response.status_code
            if status in (400, 406) and accept != MEDIA_TYPE:
                continue
            if status in (204, 404, 410):
                raise _not_found(archive)
            Answer(status, "").check(archive)
            yield from _read_files(response, archive)
            if status == 206:
                message = f"{archive.name} gave only part of the study. That part was taken in."
                raise PeerError("incomplete_study", message)
            return


def _read_files(response: httpx2.Response, archive: Archive) -> Iterator[bytes]:
    try:
        parts = PartReader(response.headers.get("content-type", ""))
        pieces = filter(None, response.iter_bytes())
        while not parts.finished:
            parts.feed(next(pieces, b""))
            while parts.ready:
                yield parts.ready.popleft()
    except CxrTriageError as error:
        raise _bad_answer(archive, error.message) from None


@contextmanager
def _request(
    archive: Archive, path: str, accept: str, query: str = ""
) -> Iterator[httpx2.Response]:
    root = httpx2.URL(str(archive.url))
    url = root.copy_with(
        path=f"{root.path.rstrip('/')}/{path}",
        query=b"&".join(filter(None, (root.query, query.encode()))) or None,
    )
    try:
        client = get_client(archive, archive.timeout_seconds)
        with client.stream("GET", url, headers={"Accept": accept}) as response:
            yield response
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise cannot_connect(archive.address, error) from None
    except httpx2.HTTPError, OSError:
        raise no_answer(archive.address) from None


def _not_found(archive: Archive) -> CxrTriageError:
    return CxrTriageError("study_not_found", f"{archive.name} has no such study.", status=404)


def _bad_answer(archive: Archive, cause: str) -> PeerError:
    return PeerError("bad_answer", f"The answer of {archive.name} cannot be used. {cause}")
