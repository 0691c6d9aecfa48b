"""What this package's endpoints take from the app and from forms."""

from datetime import UTC, tzinfo
from typing import Annotated

from fastapi import Depends, Form, Request

from cxr_triage.database import Database
from cxr_triage.settings import Settings


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


TheDatabase = Annotated[Database, Depends(_database)]
TheSettings = Annotated[Settings, Depends(_settings)]
# Give each a default of "", so that the page, not the framework, says what is missing.
Text = Annotated[str, Form(max_length=4096)]


def site_zone(settings: Settings) -> tzinfo:
    return settings.time_zone or UTC


def client_address(request: Request) -> str:
    return request.client.host[:64] if request.client else "unknown"
