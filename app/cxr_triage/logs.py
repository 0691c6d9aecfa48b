"""JSON logs on standard error, with no patient data.

Exceptions and other libraries' messages quote the values that they stumble on, so of those the
log keeps the kind and the place in the code, and drops the text.
"""

import logging
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from cxr_triage.errors import CxrTriageError

LOGGERS_WITH_SAFE_TEXT = ("alembic", "uvicorn.error")

log = structlog.get_logger()


class _StandardError:
    """Drops the line that a full disk or a closed pipe refuses, rather than fail its request."""

    def write(self, text: str) -> None:
        with suppress(OSError):
            sys.stderr.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            sys.stderr.flush()


_STREAM: Any = _StandardError()


def configure_logs(level: str) -> None:
    stamp: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _describe_exception,
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*stamp, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(_STREAM),
    )
    handler = logging.StreamHandler(_STREAM)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[_withhold_library_text, *stamp], processor=render
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # DBOS prints its messages itself unless its logger already has a handler.
    logging.getLogger("dbos").handlers = [logging.NullHandler()]
    logging.getLogger("dbos").propagate = True
    logging.raiseExceptions = False  # A message that cannot be formatted would be printed raw.
    sys.excepthook = lambda _, error, __: log.error("crashed", exc_info=error)
    threading.excepthook = lambda crash: log.error("thread_crashed", exc_info=crash.exc_value)
    sys.unraisablehook = lambda crash: log.warning("cleanup_failed", exc_info=crash.exc_value)


def _withhold_library_text(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    record = event["_record"]
    event["logger"] = record.name
    if not record.name.startswith(LOGGERS_WITH_SAFE_TEXT):
        event.update(event="library_message", at=f"{record.filename}:{record.lineno}")
    return event


def _describe_exception(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    info = event.pop("exc_info", None)
    error = sys.exception() if info is True else info[1] if isinstance(info, tuple) else info
    chain: list[BaseException] = []
    while error and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    if chain:
        event["exceptions"] = [_describe(link) for link in chain]
    return event


def _describe(error: BaseException) -> dict[str, object]:
    frames = traceback.walk_tb(error.__traceback__)
    facts: dict[str, object] = {
        "type": type(error).__name__,
        "stack": [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames],
    }
    if isinstance(error, BaseExceptionGroup):
        facts["members"] = [_describe(member) for member in error.exceptions]
    if isinstance(error, CxrTriageError):
        facts["message"] = error.message
    for name in ("errno", "sqlite_errorname", "sqlstate"):
        if code := getattr(error, name, None):
            facts[name] = code
    return facts
