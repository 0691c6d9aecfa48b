import threading

import pytest
from pynetdicom import evt
from pynetdicom.acse import ACSE
from typer.testing import CliRunner

from cxr_triage.cli import build_cli
from tests.pacs.outbound.receivers import dicom_to, fhir_to, hl7_to, webhook_to, write_peers

STATEMENT = {
    "resourceType": "CapabilityStatement",
    "fhirVersion": "4.0.1",
    "rest": [{"resource": [{"type": "DiagnosticReport", "interaction": [{"code": "update"}]}]}],
}


@pytest.fixture
def run(tmp_path):
    def run(destinations, *arguments):
        peers_file = write_peers(tmp_path / "peers.toml", destinations)
        return CliRunner().invoke(
            build_cli(["destinations"]),
            ["destinations", *(arguments or ["test"])],
            env={"CXR_TRIAGE_PEERS_FILE": str(peers_file)},
        )

    return run


def answer_as_fhir(statement=STATEMENT, read=404):
    def answer(request):
        if request.path.endswith("metadata"):
            return 200, statement
        return (read if request.method == "GET" else 200), b""

    return answer


def test_every_kind_is_tested_and_nothing_is_stored(run, archive, ris, web):
    web.answer = answer_as_fhir()
    dicom = [dicom_to(archive, kind) for kind in ("cstore", "stow")]
    result = run([*dicom, hl7_to(ris), fhir_to(web), webhook_to(web)])
    assert [line.split()[0] for line in result.output.splitlines()] == ["ok"] * 5, result.output
    assert result.exit_code == 0
    assert archive.api.get("/instances").json() == []
    assert [str(segment[0]) for segment in ris.messages[0]] == ["MSH", "NCK"]
    assert sorted(each.method for each in web.requests) == ["GET", "GET", "POST"]


def test_each_fault_is_named(run, archive, ris, web):
    ris.answer = lambda message: None
    result = run(
        [
            dicom_to(archive, "cstore", name="stranger", calling_ae_title="STRANGER"),
            dicom_to(archive, "stow", url=f"{archive.url}/wrong"),
            dicom_to(archive, "cstore", name="web-port", port=web.port, timeout_seconds=1),
            hl7_to(ris),
            webhook_to(web, url=web.url.replace("http", "https"), timeout_seconds=1),
        ]
    )
    causes = ["STRANGER", "Check `url`", "Check the port", "no answer", "Cannot connect"]
    for line, cause in zip(result.stdout.splitlines(), causes, strict=True):
        assert line.startswith("FAILED") and cause in line
    assert result.exit_code == 1


def test_a_rejection_is_named_when_the_peer_has_already_hung_up(run, archive, monkeypatch):
    send_request = ACSE.send_request

    def send_and_stall(acse):
        closed = threading.Event()
        acse.assoc.bind(evt.EVT_CONN_CLOSE, lambda event: closed.set())
        send_request(acse)
        assert closed.wait(30)

    monkeypatch.setattr(ACSE, "send_request", send_and_stall)
    result = run([dicom_to(archive, "cstore", calling_ae_title="STRANGER")])
    assert "rejected the association: Calling AE title not recognised" in result.stdout


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (answer_as_fhir(STATEMENT | {"fhirVersion": "5.0.0"}), "version is 5.0.0"),
        (answer_as_fhir(STATEMENT | {"rest": []}), "does not let a client create"),
        (answer_as_fhir(STATEMENT | {"rest": "nonsense"}), "could not be read"),
        (answer_as_fhir(read=401), "Check the credentials"),
    ],
)
def test_an_unfit_fhir_server(run, web, answer, cause):
    web.answer = answer
    result = run([fhir_to(web)])
    assert result.exit_code == 1 and cause in result.output


def test_one_destination_by_name(run, ris, web):
    both = [hl7_to(ris), webhook_to(web)]
    assert run(both, "test", "ris").exit_code == 0
    assert (len(ris.messages), web.requests) == (1, [])
    assert "It has: ris, hook." in run(both, "test", "pacs").exception.message
    assert f"127.0.0.1:{ris.port}" in run(both, "list").output


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"secret": "hush"}, "24 to 64 random bytes"),
        ({"url": "http://me:hush@127.0.0.1"}, "not in the URL"),
        ({"password": "hush"}, "go together"),
        ({"token": "Bearer hush"}, "the token alone"),
        ({"tls": {}}, "needs an https URL"),
        ({"tls": {"ca_file": "peers.toml"}}, "not PEM"),
        ({"tls": {"ca_file": "missing.pem"}}, "there is no file"),
        ({"kind": "mail"}, "'cstore', 'stow', 'fhir', 'hl7', 'webhook'"),
        ({"prelimnary": False}, "no such setting"),
        ({}, "2 destinations are named hook"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_shown(run, web, change, cause):
    message = run([webhook_to(web), webhook_to(web) | change], "list").exception.message
    assert cause in message and "hush" not in message
