import socket
import ssl
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO

import pytest
import trustme
from pydicom import dcmread, uid
from pynetdicom import AE, build_context
from pynetdicom.sop_class import StorageCommitmentPushModel, Verification
from structlog.testing import capture_logs

from cxr_triage.errors import CxrTriageError
from cxr_triage.imaging import TRANSFER_SYNTAXES
from cxr_triage.pacs.inbound.feature import build_feature
from cxr_triage.pacs.inbound.listener import run_listener
from cxr_triage.pacs.peers import load_peers
from tests.pacs.inbound.support import cases, ct_slice, film, full_disk, skipped, stow
from tests.radiographs import chest, dicom_dataset
from tests.servers import wait_until

DX = uid.DigitalXRayImageStorageForPresentation
PEERS = """
[listener]
port = PORT
max_associations = 2

[[callers]]
ae_title = "PACS"
addresses = "127.0.0.1"

[[callers]]
ae_title = "NEXT_DOOR"
addresses = ["127.0.0.2"]
"""


@pytest.fixture
def peers():
    return PEERS


@contextmanager
def associate(port, *contexts, title="PACS", **options):
    contexts = contexts or [
        build_context(one, uid.ExplicitVRLittleEndian)
        for one in (Verification, DX, uid.CTImageStorage)
    ]
    association = AE(title).associate("127.0.0.1", port, list(contexts), **options)
    try:
        yield association
    finally:
        association.release()


def send(association, file):
    return association.send_c_store(dcmread(BytesIO(file)))


def rejection(association):
    answer = association.acceptor.primitive
    return answer.result, answer.result_source, answer.diagnostic


@pytest.mark.parametrize("peers", ["[listener]\nport = PORT"])
def test_it_is_off_until_a_caller_is_named(settings):
    assert build_feature(settings).runners == []


def test_only_named_callers_from_their_own_addresses(client, port):
    for title in ("STRANGER", "NEXT_DOOR", "pacs"):
        with associate(port, title=title) as association:
            assert rejection(association) == (1, 1, 3)
    with associate(port) as association:
        assert association.send_c_echo().Status == 0


@pytest.mark.parametrize("peers", [PEERS.replace('"127.0.0.1"', '"127.0.0.3"')])
def test_an_unknown_address_is_cut_off_and_logged(client, port):
    with capture_logs() as logs, socket.create_connection(("127.0.0.1", port)) as connection:
        assert connection.recv(1) == b""
    assert [(line["code"], line["address"]) for line in logs] == [("unknown_address", "127.0.0.1")]


@pytest.mark.every_database
def test_a_study_is_judged_skipped_or_refused_by_instance(client, port):
    with associate(port) as association:
        files = film(), ct_slice(), film(1, Rows=999), film()
        answers = [send(association, file) for file in files]
    assert [answer.Status for answer in answers] == [0, 0, 0xC000, 0]
    assert answers[2].ErrorComment.startswith("truncated_pixel_data: ")
    assert stow(client, film()).status_code == 200  # By another door, it is still the one case.
    [case] = cases(client)
    assert (case["door"], case["sender"]) == ("cstore", "PACS")
    assert skipped(client) == ["other_modality"]
    original = client.get(f"/api/v1/cases/{case['id']}/original").content
    first_element = b"\x08\0\x05\0"
    assert original.partition(first_element)[2] == film().partition(first_element)[2]


def test_every_syntax_that_imaging_reads(client, port):
    with associate(port, *(build_context(DX, one) for one in TRANSFER_SYNTAXES)) as association:
        for seed, syntax in enumerate(TRANSFER_SYNTAXES):
            dataset = dicom_dataset(chest(seed, 128, 128), syntax=syntax)
            assert association.send_c_store(dataset).Status == 0, syntax
    originals = [client.get(f"/api/v1/cases/{case['id']}/original") for case in cases(client)]
    kept = [dcmread(BytesIO(one.content)).file_meta.TransferSyntaxUID for one in originals]
    assert kept == list(TRANSFER_SYNTAXES)


def test_what_is_negotiated(client, port):
    private = "1.3.6.1.4.1.99999.1"
    proposed = [
        build_context(DX, [uid.JPEGBaseline8Bit, uid.JPEGLSLossless]),
        build_context(private, uid.ImplicitVRLittleEndian),
        build_context(uid.VideoEndoscopicImageStorage, uid.MPEG2MPML),
        build_context(DX, private),
        build_context(StorageCommitmentPushModel),
    ]
    with associate(port, *proposed) as association:
        accepted = [context.transfer_syntax[0] for context in association.accepted_contexts]
        assert accepted == [uid.JPEGLSLossless, uid.ImplicitVRLittleEndian, uid.MPEG2MPML]
        assert [context.result for context in association.rejected_contexts] == [4, 3]


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_a_uid_that_breaks_the_rules_costs_no_case(client, port):
    with associate(port) as association:
        assert send(association, film(SOPInstanceUID="1.02.ab")).Status == 0
    assert cases(client)[0]["header"]["sop_instance_uid"] == "1.02.ab"


def test_conflicts_are_kept_and_flagged(client, port):
    with associate(port) as association:
        send(association, film(0, SOPInstanceUID="1.2.3"))
        send(association, film(1, SOPInstanceUID="1.2.3"))
        send(association, film(1, PatientID="PID-0002"))
    flags = [[flag["code"] for flag in case["flags"]] for case in cases(client)]
    assert flags == [["uid_conflict"], ["patient_conflict", "uid_conflict"], ["patient_conflict"]]


def test_an_outage_is_out_of_resources(client, record, port, monkeypatch):
    with associate(port) as association:
        with monkeypatch.context() as patch:
            patch.setattr(record.images, "put", full_disk)
            assert send(association, film()).Status == 0xA700
        assert cases(client) == []
        assert send(association, film()).Status == 0


def test_one_association_too_many_is_told_to_come_back(client, port):
    with associate(port), associate(port), associate(port) as third:
        assert rejection(third) == (2, 3, 2)
    with associate(port) as later:
        assert later.is_established


def test_what_is_not_dicom_is_aborted_at_once(client, port):
    too_long, empty = struct.pack(">BxL", 1, 2**31), struct.pack(">BxL", 1, 0)
    for opening in (b"GET / HTTP/1.1\r\n\r\n", too_long, empty):
        with socket.create_connection(("127.0.0.1", port), timeout=10) as connection:
            connection.sendall(opening)
            assert connection.recv(1) == b"\x07"


def test_a_data_set_that_is_cut_off_is_no_case(client, port):
    with capture_logs() as logs, associate(port) as association:
        transport = association.dul.socket
        send_bytes = transport.send

        def send_most(data):
            send_bytes(data[:10_000])
            if len(data) > 10_000:
                transport.socket.shutdown(socket.SHUT_WR)

        transport.send = send_most
        assert "Status" not in send(association, film())
    assert "closed" in [line.get("code") for line in logs]
    assert cases(client) == []


@pytest.mark.parametrize("peers", [PEERS.replace("max_associations = 2", "idle_seconds = 0.05")])
def test_a_silent_association_is_ended(client, port):
    with associate(port) as association:
        wait_until(lambda: association.is_aborted, 10)


def test_a_stop_answers_the_instance_in_hand_and_waits_for_no_idler(settings, record, port, triage):
    arrived, assess = threading.Event(), triage.assess
    listener = run_listener(load_peers(settings), record)
    listener.__enter__()
    with associate(port) as busy, associate(port) as idle, ThreadPoolExecutor() as threads:

        def assess_once_stopping(radiograph):
            arrived.set()
            wait_until(lambda: idle.is_aborted, 10)
            return assess(radiograph)

        triage.assess = assess_once_stopping
        answer = threads.submit(send, busy, film())
        assert arrived.wait(10)
        listener.__exit__(None, None, None)
        assert answer.result().Status == 0


def test_a_port_in_use_is_named(settings, record, port):
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(CxrTriageError, match=f"127.0.0.1:{port}: Address already in use"),
        run_listener(load_peers(settings), record),
    ):
        pass


class TestTls:
    authority = trustme.CA()

    @pytest.fixture
    def peers(self, tmp_path):
        self.authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        issued = self.authority.issue_cert("127.0.0.1")
        issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
        return PEERS + '[listener.tls]\ncertificate_file = "own.pem"\nca_file = "ca.pem"'

    def tls(self, signer):
        context = ssl.create_default_context()
        self.authority.configure_trust(context)
        if signer:
            signer.issue_cert("pacs.example").configure_cert(context)
        return context, "127.0.0.1"

    def test_a_signed_caller_stores_while_another_stalls_its_handshake(self, client, port):
        with (
            socket.create_connection(("127.0.0.1", port)),
            associate(port, tls_args=self.tls(self.authority)) as association,
        ):
            assert send(association, film()).Status == 0
        assert len(cases(client)) == 1

    def test_nobody_else_gets_in(self, client, port):
        for tls in (None, self.tls(None), self.tls(trustme.CA())):
            with associate(port, tls_args=tls) as association:
                assert not association.is_established
