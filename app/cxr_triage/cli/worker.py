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

    from sqlalchemy.orm import Session

    from cxr_triage.cases.feature import Feature
    from cxr_triage.logs import configure_logs
    from cxr_triage.pacs.outbound.outlets import NoPeersFileError, require_no_outlets
    from cxr_triage.service import build_features, open_record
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
    refusals: list[NoPeersFileError] = []

    def check_peers(session: Session, _case: object = None) -> None:
        """For each case too, since the server may get its first destination later."""
        try:
            if settings.peers_file is None:
                require_no_outlets(session)
        except NoPeersFileError as error:
            refusals.append(error)
            stop.set()
            raise

    features = [*build_features(settings), Feature(case_hooks=[check_peers])]
    with closing(open_record(settings, features=features)) as record:
        with record.database.reading() as session:
            check_peers(session)
        with run_worker(record):
            settle_heap()
            typer.echo(f"cxr-triage is working for {record.database.url.set(query={})}")
            stop.wait()
    if refusals:
        raise refusals[0]
