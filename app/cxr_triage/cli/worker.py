"""`cxr-triage worker`: do the service's background work on one more machine."""

import os
import signal
import threading
from contextlib import closing

import typer

from cxr_triage.errors import CxrTriageError

app = typer.Typer()


@app.command()
def worker() -> None:
    """Judge batches and send results beside `serve`, with the same settings. It opens no port."""
    from cxr_triage.allocator import settle_heap, tune_allocator

    os.umask(0o077)
    tune_allocator()  # Before any library starts a thread.

    from cxr_triage.logs import configure_logs
    from cxr_triage.service import open_record
    from cxr_triage.settings import load_settings
    from cxr_triage.work import run_worker

    settings = load_settings()
    configure_logs(settings.log_level)
    if not settings.image_store_url and not (settings.data_dir / "originals").is_dir():
        raise CxrTriageError(
            "invalid_setting",
            f"{settings.data_dir} is not a server's data folder, so this worker would not see its "
            "images. Give it the server's CXR_TRIAGE_IMAGE_STORE_URL or CXR_TRIAGE_DATA_DIR.",
        )
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with closing(open_record(settings)) as record, run_worker(record):
        settle_heap()
        typer.echo(f"cxr-triage is working for {record.database.url.set(query={})}")
        stop.wait()
