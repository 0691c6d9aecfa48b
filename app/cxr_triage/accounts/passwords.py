"""Argon2id hashes, made one at a time, since each takes 64 MiB."""

import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from argon2.profiles import RFC_9106_LOW_MEMORY

from cxr_triage.errors import CxrTriageError

MIN_LENGTH = 12
MAX_LENGTH = 256
# Each waits on one of the server's 40 threads, and the rest must stay free for cases.
MAX_WAITING = 16

_hasher = PasswordHasher.from_parameters(RFC_9106_LOW_MEMORY)
_turn = threading.Lock()
_places = threading.BoundedSemaphore(MAX_WAITING)


@contextmanager
def place_in_line() -> Iterator[None]:
    """Hold this around any work with a password."""
    if not _places.acquire(blocking=False):
        message = "Many people are signing in at once. Try again in a few seconds."
        raise CxrTriageError("overloaded", message, status=503)
    try:
        yield
    finally:
        _places.release()


def hash_password(password: str) -> str:
    with _turn:
        return _hasher.hash(_normalise(password))


def verify_password(password_hash: str | None, password: str) -> bool:
    """Takes as long without a hash, so that the time does not tell which names exist."""
    if password_hash is None:
        hash_password(password)
        return False
    try:
        with _turn:
            return _hasher.verify(password_hash, _normalise(password))
    except VerifyMismatchError:
        return False


def check_strength(password: str, user_name: str) -> None:
    from zxcvbn import zxcvbn  # Its word lists are large, and few processes ever need them.

    password = _normalise(password)
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        message = f"A password has {MIN_LENGTH} to {MAX_LENGTH} characters."
        raise CxrTriageError("weak_password", message)
    known = [user_name, *user_name.split(), "cxr-triage", "radiology", "radiologist"]
    with _turn:  # It keeps `known` in a global, and refuses more than 72 characters.
        score = zxcvbn(password[:72], known)["score"]
    if score < 3:
        message = "That password is easy to guess. Try three or four unrelated words."
        raise CxrTriageError("weak_password", message)


def _normalise(password: str) -> str:
    # Keyboards differ in whether an accent is a character of its own.
    return unicodedata.normalize("NFKC", password)
