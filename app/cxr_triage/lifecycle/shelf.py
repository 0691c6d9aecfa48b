"""Bundles in the image store, where every process and every backup finds them."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import Session

from cxr_triage.cases.images import ImageStore, make_folder
from cxr_triage.dashboard.recount import prepare_tallies
from cxr_triage.database import Database, lock
from cxr_triage.errors import CxrTriageError
from cxr_triage.lifecycle.tables import StoredBundle
from cxr_triage.settings import Settings
from cxr_triage.triage import Bundle, BundleError, load_bundle
from cxr_triage.triage.bundle import MANIFEST, Manifest

FOLDER = "bundles"


class Shelf:
    def __init__(self, settings: Settings, database: Database, images: ImageStore) -> None:
        self.settings = settings
        self.database = database
        self.images = images

    def put(self, bundle: Bundle, actor: str) -> None:
        """The files go first, so that no row names a lost one. Putting it again mends them."""
        manifest = bundle.read(MANIFEST)
        files = Manifest.model_validate_json(manifest).sha256
        files[MANIFEST] = hashlib.sha256(manifest).hexdigest()
        # A manifest is the operator's file, and must not lead out of its folder.
        present = {path.name for path in bundle.folder.iterdir() if path.is_file()}
        if not files.keys() <= present:
            message = f"The bundle in {bundle.folder} lacks a file that its {MANIFEST} lists."
            raise BundleError("bundle_damaged", message)
        for name in files:
            self.images.write(_name_of(bundle.id, name), bundle.folder / name)
        # Before it can serve, or its first cases would have no part in the dashboard's drift.
        prepare_tallies(self.database, bundle, zone=None)
        with self.database.writing() as session:
            lock(session, bundle.id)
            parent_id = bundle.provenance.parent_id
            new = StoredBundle(id=bundle.id, added_by=actor, parent_id=parent_id, files=files)
            stored = session.get(StoredBundle, bundle.id) or new
            stored.files = files
            session.add(stored)

    def load(self, bundle_id: str) -> Bundle:
        """A stored bundle, verified. From a remote store it is copied into the data folder."""
        try:
            if self.images.is_folder:
                return load_bundle(Path(self.images.root, FOLDER, bundle_id))
            return self._load_copy(bundle_id)
        except BundleError as error:
            if error.code not in ("bundle_damaged", "bundle_not_found"):
                raise
            raise BundleError(
                "bundle_damaged",
                f"The store's copy of bundle {bundle_id} is missing or damaged. Put it back with "
                "`cxr-triage models add FOLDER` or `cxr-triage restore --mend BACKUP`.",
            ) from None

    def find(self, name: str) -> Bundle:
        """By its folder, or by the start of its id."""
        if Path(name).is_dir():
            return load_bundle(Path(name))
        with self.database.reading() as session:
            found = [one.id for one in list_stored(session) if one.id.startswith(name.lower())]
        if len(found) == 1:
            return self.load(found[0])
        message = f"{name!r} is neither a folder nor the id of one bundle in `models list`."
        raise CxrTriageError("bundle_not_found", message, status=404)

    def _load_copy(self, bundle_id: str) -> Bundle:
        folder = self.settings.data_dir / FOLDER / bundle_id
        with suppress(BundleError):
            return load_bundle(folder)
        with self.database.reading() as session:
            names = session.get_one(StoredBundle, bundle_id).files
        try:
            make_folder(folder)
            # File by file, each whole: another process may be reading this folder.
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                for name in names:
                    draft = Path(scratch, name)
                    draft.write_bytes(self.images.read(_name_of(bundle_id, name)) or b"")
                    draft.replace(folder / name)
        except OSError as error:
            message = f"Bundle {bundle_id} cannot be copied to {folder}: {error.strerror}."
            raise BundleError("copy_failed", message) from None
        return load_bundle(folder)


def list_stored(session: Session) -> list[StoredBundle]:
    """Newest first."""
    return list(session.scalars(sa.select(StoredBundle).order_by(StoredBundle.added_at.desc())))


def list_bundle_files(connection: sa.Connection) -> dict[str, str]:
    """The SHA-256 of every bundle's files, by their names in the image store."""
    bundles = connection.execute(sa.select(StoredBundle.id, StoredBundle.files))
    return {_name_of(one, name): sha256 for one, files in bundles for name, sha256 in files.items()}


def _name_of(bundle_id: str, name: str) -> str:
    return f"{FOLDER}/{bundle_id}/{name}"
