"""The record's parts, as one process holds them."""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import Depends, Request

from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.principal import Principal
from cxr_triage.cases.images import ImageStore
from cxr_triage.cases.intake import BYTES_PER_THREAD, Assessor, CaseHook, Intake
from cxr_triage.cases.queries import get_case
from cxr_triage.cases.reviews import ReviewHook, Reviews
from cxr_triage.cases.tables import Case
from cxr_triage.database import Database, open_database
from cxr_triage.imaging import read_radiograph
from cxr_triage.settings import Settings
from cxr_triage.triage import Bundle, render_overlay
from cxr_triage.web.room import UploadRoom

# Each holds a few megabytes, and its list of files.
BATCH_UPLOADS = 8


class Record:
    def __init__(
        self,
        settings: Settings,
        open_model: Callable[[Database, ImageStore], Assessor],
        case_hooks: Sequence[CaseHook] = (),
        review_hooks: Sequence[ReviewHook] = (),
    ) -> None:
        threads = settings.intake_threads
        self.settings = settings
        self.database = open_database(settings)
        self.images = ImageStore(settings)
        triage = open_model(self.database, self.images)
        self.intake = Intake(self.database, self.images, triage, threads=threads, hooks=case_hooks)
        self.reviews = Reviews(review_hooks)
        waiting = settings.max_waiting_uploads
        self.upload_room = UploadRoom(2 * threads, waiting, slot_bytes=BYTES_PER_THREAD // 2)
        self.batch_room = UploadRoom(BATCH_UPLOADS, waiting)
        self._image_threads = ThreadPoolExecutor(threads, thread_name_prefix="image")

    @property
    def triage(self) -> Assessor:
        """The model that serves now. It keeps its bundle, whatever is promoted later."""
        return getattr(self.intake.triage, "current", self.intake.triage)

    @property
    def bundle(self) -> Bundle | None:
        """The one that serves now. None for a stand-in for the model."""
        return getattr(self.triage, "bundle", None)

    async def run[*Arguments, Result](
        self, work: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Do work on a whole image in one of a few threads, in order of arrival."""
        context = contextvars.copy_context()
        future = self._image_threads.submit(lambda: context.run(work, *arguments))
        return await asyncio.wrap_future(future)

    def view(self, case_id: str, viewer: Principal, action: str) -> Case:
        """A case, once the audit trail says that it was shown."""
        with self.database.writing() as session:
            case = get_case(session, case_id)
            audit(session, viewer.actor, action, case.id)
        return case

    def draw_overlay(self, case: Case) -> bytes:
        radiograph = read_radiograph(self.images.get(case.sha256))
        left, top, right, bottom = case.extent
        return render_overlay(radiograph.pixels, case.saliency, (left, top, right, bottom))

    def close(self) -> None:
        self._image_threads.shutdown()
        self.intake.close()
        self.database.close()


async def _get_record(request: Request) -> Record:
    record: Record = request.app.state.record
    return record


TheRecord = Annotated[Record, Depends(_get_record)]
