import json
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest

from cxr_triage import NOTICE
from tests.pacs.outbound.receivers import fhir_to

SYSTEM = "urn:oid:2.25.42"


def patient(server_id, value="PID-0001"):
    identifier = {"system": SYSTEM, "value": value}
    return {"resource": {"resourceType": "Patient", "id": server_id, "identifier": [identifier]}}


def test_versions_update_one_valid_resource(start, web):
    models = pytest.importorskip("fhir.resources.R4B.diagnosticreport", reason="No fhir.resources")
    service = start(fhir_to(web, token="test-token"))
    case = service.receive("pneumonia")
    service.send()
    first = service.review(case, "covid19", note="<b>Both</b> & \x08bases")
    service.send()
    service.review(case, "other", amends=first)
    service.send()

    reports = [models.DiagnosticReport.model_validate_json(each.body) for each in web.requests]
    # The models take any status, but list those that R4 allows.
    allowed = models.DiagnosticReport.model_fields["status"].json_schema_extra["enum_values"]
    assert [report.status for report in reports] == ["preliminary", "final", "corrected"]
    assert reports[0].status in allowed and reports[1].status in allowed
    assert [r.conclusionCode[0].coding[0].code for r in reports] == [
        "pneumonia",
        "covid19",
        "other",
    ]
    assert {(each.method, each.path) for each in web.requests} == {
        ("PUT", f"/r4/DiagnosticReport/{reports[0].id}")
    }
    assert web.requests[0].headers["Authorization"] == "Bearer test-token"
    assert reports[0].subject.identifier.value == "PID-0001"
    assert reports[0].basedOn[0].identifier.value == "ACC-0001"
    assert all(report.conclusion.endswith(NOTICE) for report in reports)
    paragraphs = [each.text for each in ElementTree.fromstring(reports[1].text.div)]
    assert "Note: <b>Both</b> &  bases" in paragraphs


@pytest.mark.parametrize(
    ("found", "reference"),
    [
        ([patient("7")], "Patient/7"),
        ([], None),
        ([patient("7"), patient("8")], None),
        ([patient("9", "SOMEONE-ELSE")], None),
    ],
)
def test_the_patient_is_linked_only_by_an_exact_and_single_match(start, web, found, reference):
    web.answer = lambda request: (200, {"resourceType": "Bundle", "entry": found})
    service = start(fhir_to(web, patient_id_system=SYSTEM))
    service.receive()
    service.send()
    search, update = web.requests
    assert search.path == "/r4/Patient/_search"
    assert parse_qs(search.body.decode()) == {"identifier": [f"{SYSTEM}|PID-0001"]}
    assert json.loads(update.body)["subject"].get("reference") == reference


def test_another_issuers_id_is_not_given_as_the_sites(start, web):
    service = start(fhir_to(web, patient_id_system=SYSTEM, issuer_of_patient_id="HERE"))
    service.receive(IssuerOfPatientID="ELSEWHERE")
    service.send()
    (update,) = web.requests
    identifier = json.loads(update.body)["subject"]["identifier"]
    assert "system" not in identifier
    assert identifier["assigner"] == {"display": "ELSEWHERE"}


def test_a_sign_in_page_is_no_receipt(start, web):
    web.answer = lambda request: (200, b"<html>Sign in</html>")
    service = start(fhir_to(web))
    service.receive()
    service.send()
    assert service.deliveries("state", "code") == [("waiting", "wrong_url")]


def test_an_oauth_token_is_kept_until_it_is_refused(start, web):
    tokens, statuses = ["first", "second"], [204, 401, 204]

    def answer(request):
        if request.path == "/token":
            return 200, {"access_token": tokens.pop(0), "expires_in": 3600}
        return statuses.pop(0), b""

    web.answer = answer
    oauth = {"token_url": f"{web.url}/token", "client_id": "id", "client_secret": "s", "scope": "w"}
    service = start(fhir_to(web, oauth=oauth))
    for study in ("2.25.1", "2.25.2"):
        service.receive(StudyInstanceUID=study)
    service.send()
    service.send(minutes=1)
    assert [each.headers["Authorization"] for each in web.requests] == [
        *("Basic aWQ6cw==", "Bearer first", "Bearer first"),
        *("Basic aWQ6cw==", "Bearer second"),
    ]
    assert web.requests[0].body == b"grant_type=client_credentials&scope=w"
    assert service.deliveries("state") == [("sent",), ("sent",)]
