"""What comes with radiographs that are copied from a patient CD or a desktop's folder."""

import re
from collections.abc import Sequence
from contextlib import suppress

from cxr_triage.batches.entries import Entry, ReadRange, read_entry
from cxr_triage.imaging import ImageError

MAX_DIRECTORY_BYTES = 32 * 2**20

_SYSTEM_FILE = re.compile(r"(^|/)(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)$", re.IGNORECASE)
# Referenced File ID (0004,1500). A DICOMDIR is always explicit VR little endian (PS3.10 8.6),
# and pydicom would take seconds and hundreds of megabytes over a large one.
_FILE_ID = re.compile(rb"\x04\0\0\x15CS(.)\0", re.DOTALL)


def skip_system_files(entries: Sequence[Entry]) -> None:
    for entry in entries:
        if _SYSTEM_FILE.search(entry.name or ""):
            entry.settle("skipped", "system_file", "A file that macOS or Windows adds to folders.")


def mark_unlisted(read: ReadRange, entries: Sequence[Entry]) -> None:
    """Mark the files below a DICOMDIR that it does not list.

    Those that then prove not to be DICOM are the CD's viewer, with its logos and previews.
    """
    discs: set[str] = set()
    listed: set[str] = set()
    for entry in entries:
        folder, slash, name = _fold(entry.name).rpartition("/")
        if name == "dicomdir" and entry.status == "waiting":
            with suppress(ImageError):
                directory = read_entry(read, entry, MAX_DIRECTORY_BYTES)
                if ids := {folder + slash + _fold(path) for path in _file_ids(directory)}:
                    discs.add(folder + slash)
                    listed |= ids
    for entry in entries if discs else ():
        path = _fold(entry.name)
        folders = ("", *(path[: slash.end()] for slash in re.finditer("/", path)))
        on_disc = not discs.isdisjoint(folders)
        entry.unlisted = on_disc and path not in listed and not path.endswith(".dcm")


def _file_ids(directory: bytes) -> set[str]:
    values = (directory[m.end() : m.end() + m[1][0]] for m in _FILE_ID.finditer(directory))
    return {value.decode("latin-1").strip(" \0").replace("\\", "/") for value in values}


def _fold(path: str | None) -> str:
    """An ISO 9660 name may be copied in either case, and with its version: `IM1.;1`."""
    return (path or "").lower().removesuffix(";1").removesuffix(".")
