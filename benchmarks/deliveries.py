"""Time a backlog's delivery by each protocol, and the deliveries API over a large table.

    python -m benchmarks.deliveries [STUDIES] [ROWS]

Needs Orthanc and the `test` extra. The model is scripted. The HL7 and HTTP receivers share this
process, so their work is in its CPU time.
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import structlog
from sqlalchemy import insert, select

from cxr_triage.cases.intake import Origin
from cxr_triage.pacs.outbound.deliveries import count_open, list_deliveries, summarise
from cxr_triage.pacs.outbound.schemas import DeliveryQuery
from cxr_triage.pacs.outbound.tables import Delivery
from cxr_triage.pacs.peers import load_peers
from cxr_triage.service import open_record
from cxr_triage.settings import Settings
from cxr_triage.work import run_worker
from tests.doubles import ScriptedTriage
from tests.pacs.orthanc import run_orthanc
from tests.pacs.outbound import receivers
from tests.radiographs import chest, dicom_bytes


@contextmanager
def record_sending_to(*destinations):
    with tempfile.TemporaryDirectory() as folder:
        peers_file = receivers.write_peers(Path(folder, "peers.toml"), destinations)
        settings = Settings(data_dir=Path(folder, "data"), peers_file=peers_file, blind_share=0)
        with closing(open_record(settings, ScriptedTriage())) as record:
            yield record


def receive(record, files):
    """CPU milliseconds a case."""
    began = time.process_time()
    for data in files:
        record.intake.submit(data, Origin("cstore", "PACS"))
    return 1000 * (time.process_time() - began) / len(files)


def time_backlog(destination, files):
    with record_sending_to(destination) as record:
        intake = receive(record, files)
        with run_worker(record):
            began, cpu = time.perf_counter(), time.process_time()
            while True:
                with record.database.reading() as session:
                    if not (left := count_open(session)):
                        break
                assert all(state == "waiting" for _, state in left), left
                time.sleep(0.1)
            rate = len(files) / (time.perf_counter() - began)
            cpu = 1000 * (time.process_time() - cpu) / len(files)
    print(f"{destination['kind']:8} {intake:14.1f} {rate:14.1f} {cpu:14.1f}")


def time_queries(destination, data, rows):
    """One row in a hundred is waiting, and one in a thousand has failed."""
    with record_sending_to(destination) as record:
        receive(record, [data])
        with record.database.writing() as session:
            row = dict(session.execute(select(Delivery.__table__)).mappings().one())
            for first in range(2, rows, 10_000):
                states = (
                    "failed" if n < 10 else "waiting" if n < 110 else "sent" for n in range(10_000)
                )
                batch = [row | {"id": n, "state": state} for n, state in enumerate(states, first)]
                session.connection().execute(insert(Delivery), batch)
        destinations, name = load_peers(record.settings).destinations, destination["name"]
        queries = {"destinations": lambda session: summarise(session, destinations)}
        for query in ({}, {"state": ["failed", "held"]}, {"state": ["sent"], "destination": name}):
            queries[str(query)] = lambda s, q=query: list_deliveries(s, DeliveryQuery(**q))
        for label, query in queries.items():
            times = []
            for _ in range(20):
                with record.database.reading() as session:
                    began = time.perf_counter()
                    query(session)
                    times.append(1000 * (time.perf_counter() - began))
            print(f"{statistics.median(times):8.1f} ms at {rows:,} rows: {label}")


def main(studies=200, rows=1_000_000):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    files = [dicom_bytes(chest(seed, 1024, 1024)) for seed in range(studies)]
    print("kind      intake CPU ms   sent a second   send CPU ms")
    with record_sending_to() as record:
        print(f"{'none':8} {receive(record, files):14.1f}")
    with run_orthanc() as archive, receivers.run_http() as web, receivers.run_mllp() as ris:
        others = receivers.fhir_to(web), receivers.hl7_to(ris), receivers.webhook_to(web)
        for destination in (*(receivers.dicom_to(archive, k) for k in ("cstore", "stow")), *others):
            time_backlog(destination, files)
        time_queries(receivers.webhook_to(web), files[0], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
