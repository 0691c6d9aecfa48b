"""Cookies that scripts cannot read, and that under TLS no other host can set."""

from fastapi import Request, Response

SESSION = "cxr_session"
SINGLE_SIGN_ON = "cxr_sso"


def is_https(request: Request) -> bool:
    """As the browser sees it, which behind a proxy only the public URL can tell."""
    public_url: str = request.app.state.settings.public_url or ""
    return request.scope["scheme"] == "https" or public_url.startswith("https:")


def read_cookie(request: Request, name: str) -> str | None:
    return request.cookies.get(_full_name(request, name))


def write_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    """Without `seconds`, it lasts until the browser closes. Zero deletes it."""
    # Lax, since a link from the RIS and the return from single sign-on come from other sites.
    response.set_cookie(
        _full_name(request, name),
        value,
        max_age=seconds,
        secure=is_https(request),
        httponly=True,
        samesite="lax",
    )


def _full_name(request: Request, name: str) -> str:
    return f"__Host-{name}" if is_https(request) else name
