"""Why an exchange with a peer failed, which decides what happens to the delivery next."""

import os
import re
import socket
import ssl

from cxr_triage.errors import CxrTriageError

MAX_ANSWER_LENGTH = 500


class PeerError(CxrTriageError):
    """It may work later. `answer` is the peer's own words, which can quote patient data."""

    status = 502
    # False where the peer is known not to have taken the message.
    may_have_arrived = True

    def __init__(self, code: str, message: str, answer: str = "") -> None:
        super().__init__(code, message)
        self.answer = re.sub(r"[\s\0]+", " ", answer[:MAX_ANSWER_LENGTH]).strip()


class NoAnswerError(PeerError):
    """The message left, and nothing sensible came back. The peer may still be working on it."""


class UnavailableError(PeerError):
    """The peer takes no message at all, until it is back or someone mends a setting."""

    may_have_arrived = False


class DeferredError(PeerError):
    """The peer turned this message down, for now."""

    may_have_arrived = False


class RefusedError(PeerError):
    """The peer will not take this message, however often it is sent."""

    may_have_arrived = False


def cannot_connect(address: str, error: BaseException) -> UnavailableError:
    while not isinstance(error, OSError) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, ssl.SSLCertVerificationError):
        why = f"its certificate is not trusted ({error.verify_message}); check `tls.ca_file`"
    elif isinstance(error, ssl.SSLError):
        why = f"the TLS handshake failed ({error.reason}); check that the port speaks TLS"
    elif isinstance(error, socket.gaierror):
        why = "the host name is not known"
    elif isinstance(error, OSError) and error.errno:
        why = os.strerror(error.errno).lower()
    else:
        why = "no answer in time"
    return UnavailableError("unreachable", f"Cannot connect to {address}: {why}.")


def no_answer(address: str) -> NoAnswerError:
    message = f"{address} closed the connection or gave no answer in time."
    return NoAnswerError("no_answer", message)
