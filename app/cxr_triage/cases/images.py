"""Originals, byte for byte, under the SHA-256 of their content."""

import hashlib
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from cxr_triage.cases.uncached import UncachedWriter
from cxr_triage.database import StoreUnavailableError
from cxr_triage.errors import CxrTriageError
from cxr_triage.settings import Settings

ABANDONED_AFTER_SECONDS = 3600
CHUNK_BYTES = 8 * 2**20
S3_SCHEMES = ("s3://", "s3a://")
FOLDERS = tuple(f"{number:02x}" for number in range(256))


def name_of(sha256: str) -> str:
    """Where an original lies, from the store's root."""
    return f"{sha256[:2]}/{sha256}"


class ImageStore:
    def __init__(self, settings: Settings) -> None:
        location = settings.image_store_url or str(settings.data_dir / "originals")
        try:
            self.filesystem, self.root = fsspec.url_to_fs(location, **_options(location))
        except (ImportError, ValueError) as error:
            message = f"CXR_TRIAGE_IMAGE_STORE_URL: {error}. S3 needs the `s3` extra."
            raise CxrTriageError("invalid_setting", message) from None
        self.is_folder = isinstance(self.filesystem, LocalFileSystem)
        if self.is_folder:
            with reporting_outage():
                _prepare_folder(Path(self.root))
        elif location.startswith(S3_SCHEMES):
            self._check_bucket()

    def _check_bucket(self) -> None:
        """Without its bucket, S3 would call each original missing and each deletion done."""
        try:
            self.filesystem.call_s3("head_bucket", Bucket=self.root.partition("/")[0])
        except Exception as error:
            raise StoreUnavailableError(
                "image_store_unavailable",
                f"Cannot open the bucket of s3://{self.root}: {error}. Check that it exists, "
                "and AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
            ) from None

    def path(self, sha256: str) -> str:
        return f"{self.root}/{name_of(sha256)}"

    def write(self, name: str, content: bytes | Path) -> None:
        """Returns once the file would survive a power cut."""
        self._write(lambda: name, content)

    def _write(
        self, find_name: Callable[[], str], content: bytes | Path, twin: Path | None = None
    ) -> None:
        with reporting_outage():
            if self.is_folder:
                chunks = _read_chunks(content) if isinstance(content, Path) else [content]
                _write_durably(Path(self.root), find_name, chunks, twin)
            elif isinstance(content, Path):
                self.filesystem.put_file(str(content), f"{self.root}/{find_name()}")
            else:
                self.filesystem.pipe_file(f"{self.root}/{find_name()}", content)

    def read(self, name: str) -> bytes | None:
        with reporting_outage(), suppress(FileNotFoundError):
            data: bytes = self.filesystem.cat_file(f"{self.root}/{name}")
            return data
        return None

    def stream(self, name: str) -> Iterator[bytes]:
        """A file of any size. Raises FileNotFoundError, at any point, if it is gone."""
        with (
            reporting_outage(FileNotFoundError),
            self.filesystem.open(f"{self.root}/{name}", "rb") as file,
        ):
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def put(self, sha256: str | Future[str], data: bytes, twin: Path | None = None) -> None:
        """The hash may still be under way. `twin` is a synced file that holds just this data."""
        self._write(
            lambda: name_of(sha256 if isinstance(sha256, str) else sha256.result()), data, twin
        )

    def get(self, sha256: str) -> bytes:
        data = self.read(name_of(sha256))
        if data is not None and hashlib.sha256(data).hexdigest() == sha256:
            return data
        message = f"The original {sha256} is missing or damaged. Restore it from a backup."
        raise CxrTriageError("original_damaged", message, status=500)

    def delete(self, sha256: str) -> None:
        with reporting_outage(), suppress(FileNotFoundError):
            self.filesystem.rm_file(self.path(sha256))

    def list_folder(self, folder: str) -> set[str]:
        """The SHA-256 of each file in one of `FOLDERS`."""
        with reporting_outage(), suppress(FileNotFoundError):
            paths = self.filesystem.ls(f"{self.root}/{folder}", detail=False)
            return {name for path in paths if len(name := path.rpartition("/")[2]) == 64}
        return set()

    def written_at(self, sha256: str) -> datetime | None:
        with reporting_outage(), suppress(FileNotFoundError):
            written: datetime = self.filesystem.modified(self.path(sha256))
            return written
        return None


def _options(location: str) -> dict[str, object]:
    if not location.startswith(S3_SCHEMES):
        return {}
    # Lacking credentials, botocore would ask a cloud's metadata address, which nobody named.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    return {
        "config_kwargs": {"proxies": {}, "max_pool_connections": 32},
        "skip_instance_cache": True,
        "use_listings_cache": False,  # Other processes write here too.
    }


def _prepare_folder(root: Path) -> None:
    """Make every subfolder now, so that no write has to wait for a new one to be durable."""
    root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in ("", "incoming", *FOLDERS):
        (root / name).mkdir(mode=0o700, exist_ok=True)
    sync(root)
    sync(root.parent)
    for leftover in (root / "incoming").iterdir():
        with suppress(FileNotFoundError):
            if time.time() - leftover.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                leftover.unlink()


def _read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def write_through(file: BinaryIO, chunks: Iterable[bytes]) -> None:
    writer = UncachedWriter(file.fileno())
    for chunk in chunks:
        writer.write(chunk)
    writer.flush()
    os.fsync(file.fileno())


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync(folder.parent)


def _write_durably(
    root: Path, find_name: Callable[[], str], chunks: Iterable[bytes], twin: Path | None
) -> None:
    # fsspec's own local write is neither synced nor private to the owner.
    draft = root / "incoming" / secrets.token_hex(16)
    try:
        is_link = twin and _link(twin, draft)
        if not is_link:
            with open(draft, "xb", buffering=0, opener=partial(os.open, mode=0o600)) as file:
                write_through(file, chunks)
        path = root / find_name()
        make_folder(path.parent)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)  # A rename leaves it, if both were links to one file.
    if is_link:  # Only its count of links is new, so both syncs can share one journal entry.
        sync(path)
    sync(path.parent)


def _link(existing: Path, new: Path) -> bool:
    try:
        os.utime(existing)  # An old file that has no case yet would be swept away.
        new.hardlink_to(existing)
    except OSError:  # It is gone, or the file system has no links.
        return False
    return True


def sync(path: Path) -> None:
    """Returns once a file's content, or a folder's list of names, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def reporting_outage(*passed_on: type[Exception]) -> Iterator[None]:
    try:
        yield
    except passed_on:
        raise
    except Exception as error:  # Each remote filesystem raises its own client's errors.
        cause = getattr(error, "strerror", None) or type(error).__name__
        message = f"The image store failed: {cause}."
        raise StoreUnavailableError("image_store_unavailable", message) from error
