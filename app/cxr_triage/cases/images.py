"""Originals, byte for byte, under the SHA-256 of their content."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from cxr_triage.database import StoreUnavailableError
from cxr_triage.errors import CxrTriageError
from cxr_triage.settings import Settings

ABANDONED_AFTER_SECONDS = 3600


class ImageStore:
    def __init__(self, settings: Settings) -> None:
        location = settings.image_store_url or str(settings.data_dir / "originals")
        try:
            self.filesystem, self.root = fsspec.url_to_fs(location)
        except (ImportError, ValueError) as error:
            message = f"CXR_TRIAGE_IMAGE_STORE_URL: {error}. S3 needs the `s3` extra."
            raise CxrTriageError("invalid_setting", message) from None
        self._is_folder = isinstance(self.filesystem, LocalFileSystem)
        if self._is_folder:
            with _reporting_outage():
                _prepare_folder(Path(self.root))

    def path(self, sha256: str) -> str:
        return f"{self.root}/{sha256[:2]}/{sha256}"

    def put(self, sha256: str, data: bytes) -> None:
        """Returns once the file would survive a power cut."""
        with _reporting_outage():
            if self._is_folder:
                _write_durably(Path(self.path(sha256)), data, Path(self.root, "incoming"))
            else:
                self.filesystem.pipe_file(self.path(sha256), data)

    def get(self, sha256: str) -> bytes:
        with _reporting_outage(), suppress(FileNotFoundError):
            data: bytes = self.filesystem.cat_file(self.path(sha256))
            if hashlib.sha256(data).hexdigest() == sha256:
                return data
        message = f"The original {sha256} is missing or damaged. Restore it from a backup."
        raise CxrTriageError("original_damaged", message, status=500)

    def delete(self, sha256: str) -> None:
        with _reporting_outage(), suppress(FileNotFoundError):
            self.filesystem.rm_file(self.path(sha256))


def _prepare_folder(root: Path) -> None:
    """Make every subfolder now, so that no write has to wait for a new one to be durable."""
    root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in ("", "incoming", *(f"{number:02x}" for number in range(256))):
        (root / name).mkdir(mode=0o700, exist_ok=True)
    _sync_folder(root)
    _sync_folder(root.parent)
    for leftover in (root / "incoming").iterdir():
        with suppress(FileNotFoundError):
            if time.time() - leftover.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                leftover.unlink()


def _write_durably(path: Path, data: bytes, incoming: Path) -> None:
    # fsspec's own local write is neither synced nor private to the owner.
    descriptor, name = tempfile.mkstemp(dir=incoming)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
            # Most are not read again soon: let the next file reuse the page cache that this took.
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        Path(name).replace(path)
    except BaseException:
        Path(name).unlink(missing_ok=True)
        raise
    _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _reporting_outage() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each remote filesystem raises its own client's errors.
        cause = getattr(error, "strerror", None) or type(error).__name__
        message = f"The image store failed: {cause}."
        raise StoreUnavailableError("image_store_unavailable", message) from error
