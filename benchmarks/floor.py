"""The parts of a request that no server can do without, each timed alone, beside a whole one.

python -m benchmarks.floor
"""

import hashlib
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count, islice
from statistics import median
from typing import NamedTuple

import structlog

from benchmarks.chests import PANEL, SMALL, Chests
from benchmarks.served import serve
from benchmarks.tables import median_ms, print_headings, print_row
from cxr_triage.accounts.audit import audit
from cxr_triage.allocator import tune_allocator
from cxr_triage.imaging import read_radiograph
from cxr_triage.parallel import CORES
from cxr_triage.service import open_record
from cxr_triage.settings import Settings

PARTS = (
    "passing the bytes through a socket",
    "SHA-256 of the original",
    "decoding",
    "the network, gates and heat map",
    "writing and syncing the original",
    "a synced commit of one row",
)
# Enough to keep a disk busy, and to outlast a small cache in front of it.
WRITERS, WRITTEN_BYTES = 4, 250_000_000


class Floor(NamedTuple):
    """The milliseconds of each of `PARTS`, by the clock and of processor time."""

    wall: list[float]
    cpu: list[float]
    # The disk's milliseconds for each original, when it is never left waiting.
    disk: float

    @property
    def longest_chain(self):
        """Hashing and writing could begin with the first byte; judging needs the last."""
        passing, hashing, decoding, judging, writing, commit = self.wall
        return max(passing + decoding + judging, hashing, writing) + commit

    def best_rate(self, *, one_at_a_time):
        """Cases a second, were there nothing else to do and no core ever idle."""
        chain = self.longest_chain if one_at_a_time else 0
        return 1000 / max(sum(self.cpu) / CORES, self.disk, chain)


def pass_through(sender, receiver, data, room):
    thread = threading.Thread(target=sender.sendall, args=[data])
    thread.start()
    receiver.recv_into(room, len(room), socket.MSG_WAITALL)
    thread.join()


def commit_one_row(database):
    with database.writing() as session:
        audit(session, "benchmark", "case.listed")


def time_disk(images, names, data):
    some, started = list(islice(names, WRITTEN_BYTES // len(data))), time.perf_counter()
    with ThreadPoolExecutor(WRITERS) as threads:
        list(threads.map(partial(images.put, data=data), some))
    return 1000 * (time.perf_counter() - started) / len(some)


def measure_floor(chests):
    tune_allocator()
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))  # Not the table.
    data, names = chests.make(), (f"{number:064x}" for number in count())
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_record(Settings(data_dir=folder))) as record,
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as receiver,
    ):
        works = (
            partial(pass_through, sender, receiver, data, bytearray(len(data))),
            partial(hashlib.sha256, data),
            partial(read_radiograph, data),
            partial(record.intake.triage.assess, read_radiograph(data)),
            lambda: record.images.put(next(names), data),
            partial(commit_one_row, record.database),
        )
        clocks = time.perf_counter, time.process_time
        wall, cpu = (median_ms(*works, rounds=2, seconds=0.05, clock=c) for c in clocks)
        return Floor(wall, cpu, time_disk(record.images, names, data))


def list_cells(served, chests):
    floor, cases = measure_floor(chests), 40
    served.post_cases(chests, 4)
    cpu = served.cpu_seconds()
    whole = 1000 * median(served.post_cases(chests, cases))
    cpu = 1000 * (served.cpu_seconds() - cpu) / cases
    parts = zip(floor.wall, floor.cpu, strict=True)
    pairs = [*parts, (floor.longest_chain, sum(floor.cpu)), (whole, cpu)]
    return [*("{:.1f} / {:.1f}".format(*pair) for pair in pairs), f"{floor.disk:.1f}"]


def main():
    images = Chests(SMALL, bits=8), Chests(SMALL), Chests(PANEL)
    with serve() as served:
        columns = [list_cells(served, chests) for chests in images]
    print_headings("ms: by the clock / of processor time", *(chests.name for chests in images))
    totals = "the floor: the longest chain / the sum", "a whole request"
    names = (*PARTS, *totals, f"the disk's time for each original, with {WRITERS} writers")
    for row in zip(names, *columns, strict=True):
        print_row(*row)


if __name__ == "__main__":
    main()
