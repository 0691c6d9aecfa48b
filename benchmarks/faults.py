"""Sends radiographs through every door while breaking things, and checks that none is lost.

    python -m benchmarks.faults [--images 5000] [--kills 50] [--database sqlite]

It starts a server, two workers, PostgreSQL, Orthanc and a webhook receiver of its own, on this
machine. Senders act as an archive does: they send again until acknowledged, and never after.
It exits 1 unless each acknowledged image is one case whose result reached both destinations.
"""

import argparse
import hashlib
import json
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from sqlalchemy import func, select

from benchmarks.fault_doors import DOORS, Doors, make_image, uid_of
from benchmarks.fault_site import Site, wait_for
from cxr_triage.batches.tables import Batch
from cxr_triage.cases.images import ImageStore, name_of
from cxr_triage.cases.tables import Case
from cxr_triage.database import open_database
from cxr_triage.pacs.outbound.tables import Delivery
from cxr_triage.work import count_jobs

SENDERS = 4
FULL_DISK_SECONDS = 15
DATABASE_DOWN_SECONDS = 5
# Longer than the longest wait between two attempts at a job or a destination.
STALLED_SECONDS = 420


def plan_sends(images, chance):
    """Each door's share of the images, in the groups that it takes at once, shuffled."""
    sends = []
    for offset, (door, at_once) in enumerate(DOORS.items()):
        numbers = range(offset, images, len(DOORS))
        sends += [(door, numbers[n : n + at_once]) for n in range(0, len(numbers), at_once)]
    chance.shuffle(sends)
    return sends


def plan_faults(kills, chance):
    faults = [chance.choice(["server", "server", "worker-1", "worker-2"]) for _ in range(kills)]
    for share, fault in [
        (0.8, "database"),
        (0.6, "disk"),
        (0.35, "destination up"),
        (0.2, "destination down"),
    ]:
        faults.insert(round(share * kills), fault)
    return faults


def inflict(site, fault):
    if fault == "database":
        site.restart_database(DATABASE_DOWN_SECONDS)
    elif fault == "destination down":
        site.receiver.stop()
    elif fault == "destination up":
        site.receiver.start()
    else:
        site.kill(fault)


def send_through_faults(site, doors, sends, faults, chance):
    """Each fault strikes while its own share of the sends is under way."""
    with ThreadPoolExecutor(SENDERS) as senders:
        try:
            for turn, fault in enumerate(faults):
                site.wait_until_running()
                share = sends[turn :: len(faults)]
                strike_after = threading.Semaphore(0)
                with ExitStack() as lasting:
                    if fault == "disk":
                        lasting.enter_context(site.full_disk())
                    pending = [senders.submit(doors.send, *send) for send in share]
                    for future in pending:
                        future.add_done_callback(lambda _, done=strike_after: done.release())
                    if fault == "disk":
                        time.sleep(FULL_DISK_SECONDS)
                    else:
                        for _ in range(int(chance.uniform(0.1, 0.7) * len(share))):
                            strike_after.acquire()
                        time.sleep(chance.uniform(0, 0.03))
                        inflict(site, fault)
                for future in pending:
                    future.result()
                print(f"{turn + 1}/{len(faults)} {fault}: {len(doors.acknowledged)} acknowledged")
        except BaseException:
            doors.giving_up.set()
            raise


def wait_until_idle(database):
    """For as long as the work that is left keeps changing."""

    def count_left():
        with database.reading() as session:
            batches = session.scalar(select(func.count()).where(Batch.status == "running"))
            return batches, session.scalar(select(func.count()).where(Delivery.state == "waiting"))

    while any(left := count_left()):
        print(f"Left: {left[0]} batches, {left[1]} deliveries")
        time.sleep(5)
        if not wait_for(lambda left=left: count_left() != left, STALLED_SECONDS):
            print(f"Stalled, with these jobs: {count_jobs(database)}")
            return


def count_outcomes(site, doors, database):
    """What happened, and what must not have."""
    images = ImageStore(site.settings)
    with database.reading() as session:
        cases = session.execute(
            select(Case.id, Case.sop_instance_uid, Case.sha256, Case.door)
        ).all()
        states = Counter(session.scalars(select(Delivery.state)))
        failed_files = session.scalar(select(func.sum(Batch.failed + Batch.skipped))) or 0
    copies = Counter(case.sop_instance_uid for case in cases)
    ids = {case.sop_instance_uid: case.id for case in cases}
    told = {uid_of(number): case_id for number, case_id in doors.acknowledged.items()}
    events, reports = site.receiver.events, site.count_reports()
    heard = Counter(case_id for _, case_id in set(events))
    logged = site.read_logs()
    facts = {
        "images acknowledged": len(told),
        "cases": len(cases),
        "cases by door": dict(Counter(case.door for case in cases)),
        "refusals, each sent again": dict(sorted(doors.refusals.items())),
        "deliveries": dict(states),
        "webhook events repeated under the same id": len(events) - len(set(events)),
        "errors logged": dict(Counter(e["event"] for e in logged if e.get("level") == "error")),
    }
    faults = {
        "images lost": len(told.keys() - copies.keys()),
        "images with several cases": sum(count > 1 for count in copies.values()),
        "cases whose id is not the one acknowledged": sum(
            case_id not in (None, ids.get(uid)) for uid, case_id in told.items()
        ),
        "originals missing or damaged": sum(
            hashlib.sha256(images.read(name_of(case.sha256)) or b"").hexdigest() != case.sha256
            for case in cases
        ),
        "batch files failed": failed_files,
        "results that never reached the webhook": sum(not heard[case.id] for case in cases),
        "results sent to it under several ids": sum(count > 1 for count in heard.values()),
        "studies with no report in the archive": sum(not reports[uid] for uid in told),
        "studies with several": sum(count > 1 for count in reports.values()),
        "answers of 500": sum(n for cause, n in doors.refusals.items() if " 500" in cause),
        "processes that died unasked": site.unasked_deaths,
        "log lines that are not JSON": sum("raw" in entry for entry in logged),
        "log lines that name a patient": sum("FAULT-" in json.dumps(entry) for entry in logged),
    }
    return facts, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it clears up then too.
    sys.stdout.reconfigure(line_buffering=True)
    chance, started = random.Random(options.seed), time.monotonic()
    sends, plan = plan_sends(options.images, chance), plan_faults(options.kills, chance)
    if options.database == "sqlite":
        plan.remove("database")
    logs = Path(tempfile.mkdtemp(prefix="cxr-triage-faults-"))
    print(f"Logs are in {logs}")

    with ExitStack() as stack:
        site = Site(stack, logs, options.database, disk_bytes=2**30 + options.images * 2**19)
        for number in (n for door, numbers in sends if door == "fetch" for n in numbers):
            site.archive.upload(make_image(number))
        database = stack.enter_context(closing(open_database(site.settings)))
        doors = stack.enter_context(closing(Doors(site, database)))
        send_through_faults(site, doors, sends, plan, chance)
        site.wait_until_running()
        wait_until_idle(database)
        facts, faults = count_outcomes(site, doors, database)

    facts = {
        "faults": dict(Counter(plan)),
        "minutes": round((time.monotonic() - started) / 60, 1),
    } | facts
    for name, value in (facts | faults).items():
        print(f"{name}: {value}")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
