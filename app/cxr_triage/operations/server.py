"""The HTTP server: its socket, its TLS, and a stop that finishes what was begun."""

import asyncio
import signal
import socket
import ssl
from collections.abc import Callable

import structlog
import uvicorn
from fastapi import FastAPI

from cxr_triage.errors import CxrTriageError
from cxr_triage.settings import Settings

log = structlog.get_logger()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"Cannot listen on {host}:{port}: {error.strerror}. See --host and --port."
        raise CxrTriageError("cannot_listen", message) from None


def local_url(listener: socket.socket, tls: ssl.SSLContext | None) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def load_tls(settings: Settings) -> ssl.SSLContext | None:
    if not (settings.tls_cert_file or settings.tls_key_file):
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        # With no password given, OpenSSL would ask for one at a terminal that nobody watches.
        context.load_cert_chain(settings.tls_cert_file or "", settings.tls_key_file, password="")
    except OSError as error:
        message = (
            "CXR_TRIAGE_TLS_CERT_FILE and CXR_TRIAGE_TLS_KEY_FILE must name a PEM certificate "
            f"and its unencrypted key: {error.strerror}."
        )
        raise CxrTriageError("invalid_setting", message) from None
    return context


def run_server(
    app: FastAPI, listener: socket.socket, tls: ssl.SSLContext | None, on_ready: Callable[[], None]
) -> None:
    """Serve until SIGTERM or SIGINT; then answer the open requests, stop the runners and return."""
    settings: Settings = app.state.settings
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        # Entered below. uvicorn would log a failure's text, and hide its cause from the caller.
        lifespan="off",
        forwarded_allow_ips=settings.trusted_proxies,
        ssl_context_factory=(lambda *_: tls) if tls else None,
        timeout_graceful_shutdown=settings.stop_seconds,
    )
    server = uvicorn.Server(config)

    def ask_to_stop(*_: object) -> None:
        server.should_exit = True

    async def serve() -> None:
        async with app.router.lifespan_context(app):
            on_ready()
            log.info("started", port=listener.getsockname()[1], tls=tls is not None)
            await server.serve([listener])
        log.info("stopped")

    # uvicorn raises the signal again once it is done, which would kill the runners mid-step.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, ask_to_stop)
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(serve())
