"""From the store's reviewed cases to one bundle's groups."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.images import ImageStore
from cxr_triage.cases.intake import Assessor
from cxr_triage.cases.reviewed import FAULTS, ReviewedCase, audit_all, list_reviewed
from cxr_triage.cases.tables import Case
from cxr_triage.clusters import latents
from cxr_triage.clusters.fitting import GROUPS_PER_CLASS, MIN_PATIENTS, VERDICTS, Chests, fit_groups
from cxr_triage.clusters.groups import EXEMPLARS_SHOWN
from cxr_triage.clusters.jobs import LATEST_COMMIT
from cxr_triage.clusters.measuring import FOLDS, Score, cross_validate
from cxr_triage.clusters.tables import Exemplar, Group, Grouping, Latent, find_grouping
from cxr_triage.database import Database, lock, now
from cxr_triage.errors import CxrTriageError
from cxr_triage.parallel import map_in_order

# Enough that one of the three classes has a group.
FEWEST_PATIENTS = 4 * MIN_PATIENTS
MOST_CASES_FITTED = 50_000
# With some to spare, for those that are later erased or disputed.
EXEMPLARS_KEPT = 2 * EXEMPLARS_SHOWN
NO_LATENT = "this bundle turns it away, or its original cannot be read"

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Report:
    grouping: Grouping
    cases: int
    patients: int
    # By cause.
    left_out: Counter[str]
    scores: dict[str, Score]


@dataclass(frozen=True)
class Grouper:
    database: Database
    images: ImageStore
    triage: Assessor
    model_id: str
    actor: str
    progress: Progress = lambda name, done, total: None

    def run(
        self, per_class: int = GROUPS_PER_CLASS, seed: int = 0, *, replace: bool = False
    ) -> Report:
        started = now()
        with self.database.reading() as session:
            self._protect_names(session, replace)
            reviewed = list_reviewed(session)
        _require_patients([case for case in reviewed if not case.fault])
        read = self._read_latents(reviewed)
        causes = [
            FAULTS[case.fault] if case.fault else None if case.id in read else NO_LATENT
            for case in reviewed
        ]
        sound = [case for case, cause in zip(reviewed, causes, strict=True) if not cause]
        cases, chests = self._load(sound[-MOST_CASES_FITTED:])

        def announce(done: int) -> None:
            self.progress("Fitting groups", done, FOLDS + 1)

        scores = cross_validate(chests, per_class, seed, announce)
        announce(FOLDS)
        grouping, exemplars = self._fit(cases, chests, per_class, seed, started)
        self._store(grouping, exemplars, replace)
        patients = len(set(chests.patients))
        return Report(grouping, len(cases), patients, Counter(filter(None, causes)), scores)

    def _protect_names(self, session: Session, replace: bool) -> None:
        old = find_grouping(session, self.model_id)
        if old and not replace and (named := sum(bool(group.name) for group in old.groups)):
            raise CxrTriageError(
                "groups_named",
                f"Radiologists have named {named} of this bundle's groups, and new groups would "
                "need new names. To fit them all the same, add --replace.",
                status=409,
            )

    def _read_latents(self, reviewed: Sequence[ReviewedCase]) -> set[str]:
        """Reads the cases that have none yet. Returns all that have one."""
        known = self._list_read()
        unread = [case for case in reviewed if case.id not in known and case.fault != "unreadable"]
        audit_all(self.database, self.actor, "case.grouped", [case.id for case in unread])

        def read(case: ReviewedCase) -> tuple[str, latents.Reading | None]:
            return case.id, latents.try_latent(self.images, self.triage, case.sha256)

        def read_all() -> Iterator[tuple[str, latents.Reading | None]]:
            for done, reading in enumerate(map_in_order(read, unread), 1):
                self.progress("Reading radiographs", done, len(unread))
                yield reading

        latents.keep_latents(self.database, self.model_id, read_all())
        return self._list_read()

    def _list_read(self) -> set[str]:
        with self.database.reading() as session:
            return set(session.scalars(select(Latent.case_id).filter_by(model_id=self.model_id)))

    def _load(self, cases: Sequence[ReviewedCase]) -> tuple[list[ReviewedCase], Chests]:
        wanted = {case.id for case in cases}
        every = select(Latent.case_id, Latent.leaning, Latent.features)
        every = every.filter_by(model_id=self.model_id).execution_options(yield_per=2000)
        with self.database.reading() as session:
            rows = {row.case_id: row for row in session.execute(every) if row.case_id in wanted}
        kept = [case for case in cases if case.id in rows]
        _require_patients(kept)
        return kept, Chests(
            features=latents.unpack([rows[case.id].features for case in kept]),
            leanings=np.array([rows[case.id].leaning for case in kept]),
            verdicts=np.array([case.label for case in kept]),
            patients=np.array([case.patient for case in kept]),
        )

    def _fit(
        self, cases: list[ReviewedCase], chests: Chests, per_class: int, seed: int, at: datetime
    ) -> tuple[Grouping, list[list[str]]]:
        fit = fit_groups(chests, per_class, seed)
        points, assigned = fit.space.place(chests.features), fit.assign(chests)
        grouping = Grouping(model_id=self.model_id, mean=fit.space.mean, axes=fit.space.axes)
        grouping.fitted_at, grouping.read_until = at, at - LATEST_COMMIT
        exemplars = []
        for place, (leaning, centroid) in enumerate(zip(fit.classes, fit.centroids, strict=True)):
            members = np.flatnonzero(assigned == place)
            counts = Counter(chests.verdicts[members])
            group = Group(leaning=leaning, centroid=centroid, name=None)
            group.number = place - fit.classes.index(leaning) + 1
            group.verdicts = {verdict: counts[verdict] for verdict in VERDICTS}
            grouping.groups.append(group)
            nearest: dict[str, str] = {}
            for member in members[np.argsort(-points[members] @ centroid, kind="stable")]:
                nearest.setdefault(cases[member].patient, cases[member].id)
            exemplars.append(list(nearest.values())[:EXEMPLARS_KEPT])
        return grouping, exemplars

    def _store(self, grouping: Grouping, exemplars: list[list[str]], replace: bool) -> None:
        with self.database.writing() as session:
            lock(session, f"groups:{self.model_id}")
            self._protect_names(session, replace)
            session.execute(delete(Grouping).filter_by(model_id=self.model_id))
            session.add(grouping)
            session.flush()
            for group, case_ids in zip(grouping.groups, exemplars, strict=True):
                for case_id in latents.hold_cases(session, Case.id.in_(case_ids)):
                    place = {"group_id": group.id, "rank": case_ids.index(case_id)}
                    session.execute(insert(Exemplar).values(case_id=case_id, **place))
            detail = f"{len(grouping.groups)} for {self.model_id}"
            audit(session, self.actor, "groups.fitted", detail=detail)


def _require_patients(cases: Sequence[ReviewedCase]) -> None:
    if (patients := len({case.patient for case in cases})) < FEWEST_PATIENTS:
        raise CxrTriageError(
            "too_few_cases",
            f"Groups need {FEWEST_PATIENTS} patients with a settled verdict on a chest that the "
            f"bundle can judge, and the store has {patients}.",
        )
