"""HTML pages: every package's `templates/` and `static/` folders, found by the package's name.

`render(request, "review/worklist.html")` is `review/templates/worklist.html`, and
`/static/outbound/x.js` is `pacs/outbound/static/x.js`. Pages extend `web/base.html`.
"""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from starlette.exceptions import HTTPException

from cxr_triage import NOTICE

_READERS = ("radiologist", "admin")
NAVIGATION = (
    ("Worklist", "/worklist", _READERS),
    ("Upload", "/upload", _READERS),
    ("Dashboard", "/dashboard", _READERS),
    ("Groups", "/groups", _READERS),
    ("Deliveries", "/deliveries", ("admin",)),
    ("Models", "/admin/models", ("admin",)),
    ("Users and keys", "/admin/users", ("admin",)),
    ("Audit", "/admin/audit", ("admin",)),
)


def _find_folders(name: str) -> dict[str, Path]:
    return {path.parent.name: path for path in Path(__file__).parents[1].glob(f"**/{name}/")}


templates = Environment(
    loader=PrefixLoader({k: FileSystemLoader(v) for k, v in _find_folders("templates").items()}),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_static = {name: StaticFiles(directory=path) for name, path in _find_folders("static").items()}

static_router = APIRouter(include_in_schema=False)


def render(request: Request, template: str, /, status: int = 200, **context: Any) -> HTMLResponse:
    """Templates also get `request`, `principal` (None if signed out) and `csrf_token`."""
    principal = getattr(request.state, "principal", None)
    shell = {
        "request": request,
        "principal": principal,
        "csrf_token": getattr(request.state, "csrf_token", None) or "",
        "navigation": [
            (title, path)
            for title, path, roles in NAVIGATION
            if principal and principal.role in roles
        ],
        "notice": NOTICE,
    }
    html = templates.get_template(template).render(shell | context)
    return HTMLResponse(html, status)


@static_router.get("/static/{package}/{path:path}")
async def get_static_file(package: str, path: str, request: Request) -> Response:
    """Styles and scripts hold no data, and the sign-in page needs them."""
    if package not in _static:
        raise HTTPException(404)
    response = await _static[package].get_response(path, request.scope)
    response.headers["Cache-Control"] = "no-cache"  # Kept, and checked by its ETag.
    return response
