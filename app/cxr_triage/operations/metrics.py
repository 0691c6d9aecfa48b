"""Gauges, read from the record at each scrape so that they cover every worker.

Labels take their values from the code or from the peers file, never from a request or an image.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import get_args

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.batches.lifecycle import count_waiting_files
from cxr_triage.cases.intake import Door
from cxr_triage.cases.record import Record
from cxr_triage.cases.schemas import Outcome, Priority
from cxr_triage.cases.tables import Case
from cxr_triage.cases.worklist import count_waiting
from cxr_triage.database import StoreUnavailableError, now
from cxr_triage.operations.backup import BACKUP_ACTION
from cxr_triage.pacs.outbound.deliveries import OPEN_STATES
from cxr_triage.pacs.outbound.tables import Delivery, Outlet
from cxr_triage.work import count_jobs
from cxr_triage.work.tables import Worker

VERSION = version("cxr-triage")

Samples = Iterable[tuple[tuple[str, ...], float]]


class _Gauges:
    def __init__(self, record: Record) -> None:
        self.record = record

    def collect(self) -> Iterator[Metric]:
        yield _gauge("info", "The release.", ["version"], [((VERSION,), 1)])
        yield _gauge("disk_free_bytes", "Where it writes.", ["store"], _free_space(self.record))
        try:
            stored = list(_read_record(self.record))
        except StoreUnavailableError:
            stored = []
        yield _gauge("database_up", "1 if the database answered.", [], [((), bool(stored))])
        yield from stored


def render_metrics(record: Record) -> bytes:
    return generate_latest(REGISTRY) + generate_latest(_Gauges(record))


def _gauge(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    family = GaugeMetricFamily(f"cxr_triage_{name}", meaning, labels=labels)
    for values, number in samples:
        family.add_metric(values, number)
    return family


def _age(since: datetime | None) -> float:
    return max((now() - since).total_seconds(), 0) if since else 0


def _free_space(record: Record) -> Samples:
    folders = {"originals": record.images.root} if record.images.is_folder else {}
    if record.database.is_sqlite:
        folders["database"] = str(record.database.url.database)
    for store, path in folders.items():
        with suppress(OSError):
            yield (store,), shutil.disk_usage(path).free


def _read_record(record: Record) -> Iterator[Metric]:
    jobs = count_jobs(record.database).items()
    yield _gauge("jobs", "Unfinished jobs.", ["queue", "state"], jobs)
    with record.database.reading() as session:
        yield from _read_cases(session)
        yield from _read_deliveries(session)
        files = count_waiting_files(session)
        yield _gauge("waiting_batch_files", "Accepted, and not yet judged.", [], [((), files)])
        heard = now() - timedelta(seconds=record.settings.worker_timeout_seconds)
        workers = session.scalar(select(func.count()).where(Worker.seen_at > heard)) or 0
        yield _gauge("workers", "Processes that run jobs.", [], [((), workers)])
        backups = select(AuditEvent.at).filter_by(action=BACKUP_ACTION)
        last = session.scalar(backups.order_by(AuditEvent.id.desc()).limit(1))
        seconds = last.timestamp() if last else 0
        yield _gauge("last_backup_timestamp_seconds", "0 if none was made.", [], [((), seconds)])


def _read_cases(session: Session) -> Iterator[Metric]:
    counts = {(door, decision): 0 for door in get_args(Door) for decision in get_args(Outcome)}
    recent = select(Case.door, Case.decision, func.count()).group_by(Case.door, Case.decision)
    recent = recent.where(Case.received_at.between(now() - timedelta(hours=1), now()))
    counts |= {(door, decision): count for door, decision, count in session.execute(recent)}
    yield _gauge("recent_cases", "Cases of the last hour.", ["door", "decision"], counts.items())

    waiting = dict.fromkeys(get_args(Priority), (0, None)) | count_waiting(session)
    sizes = [((priority,), count) for priority, (count, _) in waiting.items()]
    ages = [((priority,), _age(since)) for priority, (_, since) in waiting.items()]
    yield _gauge("worklist_cases", "Cases that wait for a reader.", ["priority"], sizes)
    yield _gauge("worklist_wait_seconds", "The longest of those waits.", ["priority"], ages)


def _read_deliveries(session: Session) -> Iterator[Metric]:
    group = (Delivery.destination, Delivery.state)
    unsent = select(*group, func.count(), func.min(Delivery.created_at)).group_by(*group)
    rows = session.execute(unsent.where(Delivery.state.in_(OPEN_STATES))).all()
    labels = ["destination", "state"]
    sizes = [((name, state), count) for name, state, count, _ in rows]
    ages = [((name, state), _age(since)) for name, state, _, since in rows]
    yield _gauge("unsent_deliveries", "Results that have not arrived.", labels, sizes)
    yield _gauge("unsent_delivery_wait_seconds", "The age of the oldest of those.", labels, ages)
    outages = session.execute(select(Outlet.destination, Outlet.down_since))
    down = [((name,), _age(since)) for name, since in outages]
    yield _gauge("destination_down_seconds", "0 while it takes results.", ["destination"], down)
