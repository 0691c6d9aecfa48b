import errno
import os
import random

import pytest

from cxr_triage.cases import uncached
from cxr_triage.cases.uncached import BLOCK_BYTES, UncachedWriter, read_uncached

DATA = random.Random(0).randbytes(7 * BLOCK_BYTES + 5)
EDGES = [0, 1, BLOCK_BYTES - 1, BLOCK_BYTES, 2 * BLOCK_BYTES, 2 * BLOCK_BYTES + 1, len(DATA)]


@pytest.fixture(autouse=True, params=["as it is", "with short transfers", "with larger blocks"])
def file_system(request, monkeypatch):
    monkeypatch.setattr(uncached, "BUFFER_BYTES", 2 * BLOCK_BYTES)

    def refusing(move):
        def transfer(descriptor, data):
            if descriptor in direct:
                raise OSError(errno.EINVAL, "Invalid argument")
            return move(descriptor, data)

        return transfer

    def note(descriptor, bypass):
        (direct.add if bypass else direct.discard)(descriptor)

    write, readv, direct = os.write, os.readv, set()
    if request.param == "with short transfers":
        monkeypatch.setattr(os, "write", lambda fd, data: write(fd, data[:3000]))
        monkeypatch.setattr(os, "readv", lambda fd, rooms: readv(fd, [rooms[0][:3000]]))
    elif request.param == "with larger blocks":
        monkeypatch.setattr(uncached, "_bypass_cache", note)
        monkeypatch.setattr(os, "write", refusing(write))
        monkeypatch.setattr(os, "readv", refusing(readv))


def test_a_file_of_any_length_is_written_exactly(tmp_path):
    for size in EDGES:
        for piece in (1000, len(DATA)):
            with (tmp_path / "file").open("wb") as file:
                writer = UncachedWriter(file.fileno())
                for start in range(0, size, piece):
                    writer.write(DATA[:size][start : start + piece])
                writer.flush()
            assert (tmp_path / "file").read_bytes() == DATA[:size]


def test_any_range_is_read_exactly(tmp_path):
    (tmp_path / "file").write_bytes(DATA)
    for start in (*EDGES, len(DATA) + 9):
        for length in EDGES:
            assert read_uncached(tmp_path / "file", start, length) == DATA[start : start + length]
