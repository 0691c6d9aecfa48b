"""Limits on tries of a password. They live in the database, so all processes share them."""

import math
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.keys import hash_secret
from cxr_triage.accounts.tables import SignInAttempt
from cxr_triage.database import lock, now
from cxr_triage.errors import CxrTriageError

WINDOW = timedelta(minutes=15)
# The tight limit is on the pair, so that one desk cannot lock a reader out of all the others.
PER_NAME_AND_ADDRESS = 5
PER_NAME = 25
PER_ADDRESS = 100


def count_attempt(session: Session, login: str, address: str) -> None:
    """Commit this before checking the password, so that tries made at once all count."""
    lock(session, "sign-in attempts")
    moment = now()
    session.execute(delete(SignInAttempt).where(SignInAttempt.at <= moment - WINDOW))
    name, place = {"login_sha256": hash_secret(login)}, {"address": address}
    newest = select(SignInAttempt.at).order_by(SignInAttempt.at.desc()).limit(1)
    limits = ((name | place, PER_NAME_AND_ADDRESS), (name, PER_NAME), (place, PER_ADDRESS))
    found = (session.scalar(newest.filter_by(**key).offset(limit - 1)) for key, limit in limits)
    if blocking := max(filter(None, found), default=None):
        minutes = math.ceil((blocking + WINDOW - moment) / timedelta(minutes=1))
        message = f"Too many wrong passwords. Try again in {minutes} min."
        raise CxrTriageError("too_many_attempts", message, status=429)
    session.add(SignInAttempt(at=moment, **name, **place))


def forget_attempts(session: Session, login: str, address: str | None = None) -> None:
    """Those from one address, or from all."""
    attempts = delete(SignInAttempt).filter_by(login_sha256=hash_secret(login))
    session.execute(attempts.filter_by(address=address) if address else attempts)
