"""The parts of a request that no server can do without, each timed alone, beside a whole one.

python -m benchmarks.floor
"""

import hashlib
import socket
import tempfile
import threading
from contextlib import closing
from functools import partial
from statistics import median

from benchmarks.chests import PANEL, SMALL, Chests, name_size
from benchmarks.served import serve
from benchmarks.tables import median_ms, print_headings, print_row
from cxr_triage.accounts.audit import audit
from cxr_triage.allocator import tune_allocator
from cxr_triage.imaging import read_radiograph
from cxr_triage.service import open_record
from cxr_triage.settings import Settings
from cxr_triage.triage.preprocessing import frame_picture

SIZES = (SMALL, PANEL)


def pass_through(sender, receiver, data, room):
    thread = threading.Thread(target=sender.sendall, args=[data])
    thread.start()
    receiver.recv_into(room, len(room), socket.MSG_WAITALL)
    thread.join()


def commit_one_row(database):
    with database.writing() as session:
        audit(session, "benchmark", "case.listed")


def time_parts(record, served, chests):
    data = chests.make()
    framed = frame_picture(read_radiograph(data).pixels).pixels
    names = (f"{number:064x}" for number in range(len(data), 2**64))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as receiver,
    ):
        room = bytearray(len(data))
        parts = {
            "reading the bytes from a socket": partial(pass_through, sender, receiver, data, room),
            "SHA-256 of the original": partial(hashlib.sha256, data),
            "decoding": partial(read_radiograph, data),
            "the network": partial(record.triage.network.run, framed),
            "writing and syncing the original": lambda: record.images.put(next(names), data),
            "a synced commit of one row": partial(commit_one_row, record.database),
        }
        times = dict(zip(parts, median_ms(*parts.values(), rounds=3), strict=True))
    whole = 1000 * median(served.post_cases(chests, 40))
    return {**times, "all of these": sum(times.values()), "a whole request": whole}


def main():
    tune_allocator()
    with (
        tempfile.TemporaryDirectory() as name,
        closing(open_record(Settings(data_dir=name))) as record,
        serve() as served,
    ):
        columns = [time_parts(record, served, Chests(size)) for size in SIZES]
    print_headings("median ms", *map(name_size, SIZES))
    for part in columns[0]:
        print_row(part, *(f"{column[part]:.1f}" for column in columns))


if __name__ == "__main__":
    main()
