import pytest

from cxr_triage import NOTICE
from tests.pacs.outbound.conftest import STUDY
from tests.pacs.outbound.receivers import hl7_to, run_mllp


def text_of(message):
    return [message.unescape(str(line)) for line in message.segments("OBX")[1][5]]


def test_versions_are_valid_results_of_one_order(start, ris):
    parser = pytest.importorskip("hl7apy.parser", reason="hl7apy is not installed")
    service = start(hl7_to(ris, receiving_application="RIS", assigning_authority="SITE"))
    case = service.receive("covid19", PatientName="Example^Pat^M^Dr^Jr")
    service.send()
    first = service.review(case, "pneumonia")
    service.send()
    service.review(case, "normal", amends=first)
    service.send()

    def column(key):
        return [message[key] for message in ris.messages]

    assert column("OBR.F25") == column("OBX1.F11") == column("OBX2.F11") == ["P", "F", "C"]
    assert column("OBX1.F5") == ["covid19", "pneumonia", "normal"]
    assert column("OBX1.F8") == ["A", "A", ""]
    assert column("OBR.F18") == ["ACC-0001"] * 3
    assert column("OBX3.F5") == [STUDY] * 3
    assert (len(set(column("OBR.F3"))), len(set(column("MSH.F10")))) == (1, 3)
    patient = "PID|1||PID-0001^^^SITE^MR||Example^Pat^M^Jr^Dr||19700101|F"
    assert str(ris.messages[0].segment("PID")) == patient
    for message in ris.messages:
        assert text_of(message)[-1] == NOTICE
        assert parser.parse_message(str(message), validation_level=1).validate()


def test_what_users_type_stays_text(start, ris):
    note = 'a|b^c~d\\e&f \\.br\\\rPID|2||OTHER\x1c\r\x0bMSH|\n""'
    service = start(hl7_to(ris))
    case = service.receive(PatientID="1|2^3", IssuerOfPatientID="A&B", PatientName="O~Example^")
    service.review(case, "normal", note=note)
    service.send()
    (message,) = ris.messages
    assert [str(segment[0]) for segment in message] == ["MSH", "PID", "OBR", "OBX", "OBX", "OBX"]
    assert (message["PID.F3.R1.C1"], message["PID.F3.R1.C4"]) == ("1|2^3", "A&B")
    assert message["PID.F5"] == "O~Example"
    lines = [line for line in text_of(message) if line]
    assert lines[2:6] == ["Note: a|b^c~d\\e&f \\.br\\", "PID|2||OTHER", "MSH|", '""']


@pytest.mark.parametrize(
    ("character_set", "encoding", "name", "note"),
    [
        ("UNICODE UTF-8", "utf-8", "Exämple^Rei^^^^^^A~試験^例^^^^^^I", "Note: é ≥ 2"),
        ("8859/1", "latin-1", "Exämple^Rei^^^^^^A", "Note: é &#8805; 2"),
        ("ASCII", "ascii", "Ex?mple^Rei^^^^^^A", "Note: &#233; &#8805; 2"),
    ],
)
def test_character_sets(start, character_set, encoding, name, note):
    with run_mllp(encoding) as ris:
        service = start(hl7_to(ris, character_set=character_set))
        service.review(service.receive(PatientName="Exämple^Rei=試験^例"), "normal", note="é ≥ 2")
        service.send()
    (message,) = ris.messages
    assert message["MSH.F18"] == character_set
    assert str(message.segment("PID")[5]) == name
    assert note in text_of(message)


def test_an_identifier_is_never_altered_to_fit(start, ris):
    service = start(hl7_to(ris, character_set="ASCII"))
    service.receive(PatientID="Ø-1")
    service.send()
    assert service.deliveries("state", "code") == [("failed", "character_set")]
    assert not ris.messages


@pytest.mark.parametrize(
    ("answer", "state", "code"),
    [
        ("MSH|^~\\&|\rMSA|CA|{}", "sent", None),
        ("MSH#^~\\&#\nMSA#AA#{}\n", "sent", None),
        ("MSH|^~\\&|\rMSA|AE|{}|Unknown order", "failed", "not_accepted"),
        ("MSH|^~\\&|\rMSA|AR|{}", "waiting", "not_accepted"),
        ("MSH|^~\\&|\rMSA|AA|another message", "waiting", "bad_answer"),
        ("MSH|^~\\&|\rMSA||{}", "waiting", "bad_answer"),
        ("OK", "waiting", "bad_answer"),
        ("", "waiting", "no_answer"),
    ],
)
def test_only_its_own_acceptance_delivers_a_message(start, ris, answer, state, code):
    ris.answer = lambda message: answer.format(message["MSH.F10"])
    service = start(hl7_to(ris))
    service.receive()
    service.send()
    assert service.deliveries("state", "code") == [(state, code)]


def test_a_retry_is_the_same_message(start, ris):
    ris.answer = lambda message: len(ris.messages) > 1 and message.create_ack()
    service = start(hl7_to(ris))
    service.receive()
    service.send()
    service.send(minutes=1)
    assert str(ris.messages[0]) == str(ris.messages[1])
    assert service.deliveries("state", "attempts") == [("sent", 2)]


def test_tls(start, certificates):
    with run_mllp(tls=certificates[0].context) as ris:
        service = start(hl7_to(ris, tls={"ca_file": certificates[0].certificate}))
        service.receive()
        service.send()
    assert service.deliveries("state") == [("sent",)]
