"""Whoever is behind a request, however they proved it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class Role(StrEnum):
    INTEGRATION = "integration"
    RADIOLOGIST = "radiologist"
    ADMIN = "admin"


USER_ROLES = (Role.RADIOLOGIST, Role.ADMIN)


@dataclass(frozen=True, slots=True)
class Principal:
    kind: Literal["key", "user"]
    id: int
    name: str
    role: Role

    @property
    def actor(self) -> str:
        """How reviews and the audit trail name it. The id tells namesakes apart."""
        return f"{self.kind}:{self.name}#{self.id}"
