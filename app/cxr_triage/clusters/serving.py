"""The serving bundle's groups, and its reviewed cases' points in this process's memory."""

import threading
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from cxr_triage.cases.intake import Assessor
from cxr_triage.cases.record import Record
from cxr_triage.clusters.latents import unpack
from cxr_triage.clusters.space import Points, rank_highest
from cxr_triage.clusters.tables import Grouping, Latent, find_grouping
from cxr_triage.database import Database

LATENTS_PER_READ = 2048
POINTS_PER_BLOCK = 32_768


def find_served(record: Record) -> tuple[Assessor, Grouping | None]:
    """The two belong together, even while a bundle is being promoted."""
    triage = record.triage
    bundle = getattr(triage, "bundle", None)
    with record.database.reading() as session:
        return triage, find_grouping(session, bundle and bundle.id)


class Index:
    """An exact search. It holds latents' row numbers: only the store says whose they are, and
    whether they may be shown, so an erasure or an amendment counts at once in every process."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._blocks: list[tuple[NDArray[np.int64], Points]] = []
        self._reading = threading.Lock()

    def search(self, grouping: Grouping, point: Points, count: int) -> dict[int, float]:
        """The likeness of the nearest latents, by their ids, the nearest first."""
        with self._reading:
            self._read_new(grouping)
            blocks = list(self._blocks)
        if not blocks:
            return {}
        likeness = np.concatenate([points @ point for _, points in blocks])
        best = rank_highest(likeness, count)
        ids = np.concatenate([ids for ids, _ in blocks])
        return dict(zip(ids[best].tolist(), likeness[best].tolist(), strict=True))

    def _read_new(self, grouping: Grouping) -> None:
        last = int(self._blocks[-1][0][-1]) if self._blocks else 0
        newer = select(Latent.id, Latent.features).filter_by(model_id=grouping.model_id)
        newer = newer.where(Latent.id > last).order_by(Latent.id)
        with self._database.reading() as session:
            rows = session.connection().execute(newer.execution_options(yield_per=LATENTS_PER_READ))
            for some in rows.partitions():
                ids = np.array([row[0] for row in some])
                points = grouping.space.place(unpack([row[1] for row in some]))
                if self._blocks and len(self._blocks[-1][0]) < POINTS_PER_BLOCK:
                    old_ids, old_points = self._blocks.pop()
                    ids, points = np.append(old_ids, ids), np.vstack([old_points, points])
                self._blocks.append((ids, points))


@lru_cache(maxsize=1)
def open_index(database: Database, grouping_id: int) -> Index:
    """A process keeps one: a promotion or a new fit replaces it."""
    return Index(database)
