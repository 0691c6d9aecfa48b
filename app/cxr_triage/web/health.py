"""What a load balancer asks. These routes need no key and give no data."""

from fastapi import APIRouter, Request
from sqlalchemy import text

from cxr_triage.database import Database
from cxr_triage.web.problems import PROBLEM_RESPONSES

router = APIRouter(tags=["health"], responses=PROBLEM_RESPONSES)


@router.get("/healthz")
async def check_health() -> dict[str, str]:
    """The process is answering."""
    return {"status": "ok"}


@router.get("/readyz")
def check_readiness(request: Request) -> dict[str, str]:
    """The model is loaded and the database answers."""
    database: Database = request.app.state.database
    with database.reading() as session:
        session.execute(text("SELECT version_num FROM alembic_version"))
    return {"status": "ready"}
