from datetime import datetime

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from cxr_triage.database import Base, Serial, now


class ApiKey(Base):
    __tablename__ = "api_keys"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]


class User(Base):
    """Never deleted, only disabled, so that reviews and audit events keep their author."""

    __tablename__ = "users"
    __table_args__ = (UniqueConstraint("issuer", "subject"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[str]
    # The name without case or width, for an account that signs in by password.
    login: Mapped[str | None] = mapped_column(unique=True)
    password_hash: Mapped[str | None]
    # Who it is to the identity provider, for an account that signs in there.
    issuer: Mapped[str | None]
    subject: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    signed_in_at: Mapped[datetime | None]
    disabled_at: Mapped[datetime | None]


class UserSession(Base):
    __tablename__ = "user_sessions"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    started_at: Mapped[datetime] = mapped_column(index=True)
    active_at: Mapped[datetime]


class PasswordLink(Base):
    """Sets its user's password once. With no user, it makes the first admin."""

    __tablename__ = "password_links"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    expires_at: Mapped[datetime]


class SignInAttempt(Base):
    """A recent try of a password that failed, or is still being checked."""

    __tablename__ = "sign_in_attempts"

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    at: Mapped[datetime] = mapped_column(index=True)
    # Hashed, since people type their password into the field for the name.
    login_sha256: Mapped[str] = mapped_column(index=True)
    address: Mapped[str] = mapped_column(index=True)


class AuditEvent(Base):
    """Holds no patient data, and no foreign key, so that it outlives an erased case."""

    __tablename__ = "audit_events"
    __table_args__ = (
        Index(None, "at", "id"),
        Index(None, "actor", "at", "id"),
        Index(None, "action", "at", "id"),
        Index(None, "actor", "action", "at", "id"),
        Index(None, "case_id", "id"),
    )

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    at: Mapped[datetime]
    actor: Mapped[str]
    action: Mapped[str]
    case_id: Mapped[str | None]
    detail: Mapped[str | None]
