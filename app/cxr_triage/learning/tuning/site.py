"""From a site's rows to a tuned bundle: read, cross-fit, set the thresholds, write."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from torch import Tensor

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.fitting.labelled import Labelled
from cxr_triage.evaluation.manifest import CHEST_LABELS, Row, assign_splits, summarise
from cxr_triage.evaluation.reading import map_for_fitting
from cxr_triage.imaging import ImageError, Radiograph
from cxr_triage.learning.export import compact_weights
from cxr_triage.learning.tuning.graft import graft_head
from cxr_triage.learning.tuning.head import Head, read_patches
from cxr_triage.learning.tuning.memory import Memory
from cxr_triage.learning.tuning.safety import UNLABELLED, Change, tighten_thresholds
from cxr_triage.learning.tuning.tuner import Lessons, Objective, Tuner
from cxr_triage.triage import Bundle, Triage
from cxr_triage.triage.bundle import NETWORK, save_bundle
from cxr_triage.triage.fingerprints import fingerprint
from cxr_triage.triage.network import Evidence
from cxr_triage.triage.preprocessing import frame_picture
from cxr_triage.triage.referral import Thresholds

FOLDS = 3
FEWEST_PATIENTS = 12


@dataclass(frozen=True)
class Site:
    """Chests that pass the gates. All have a label, or all are `UNLABELLED`."""

    rows: list[Row]
    patches: Tensor
    fingerprints: list[int]

    @property
    def labels(self) -> NDArray[np.str_]:
        return np.array([row.label for row in self.rows], dtype=np.str_)

    def take(self, chosen: NDArray[np.bool_]) -> Self:
        places = np.flatnonzero(chosen).tolist()
        rows, marks = [self.rows[i] for i in places], [self.fingerprints[i] for i in places]
        return type(self)(rows, self.patches[places], marks)

    def teach(self) -> Lessons:
        places = [CHEST_LABELS.index(row.label) for row in self.rows]
        labels = torch.tensor(places, device=self.patches.device)
        return Lessons(self.patches, labels, torch.ones_like(labels).float())


@dataclass(frozen=True)
class LeftOut:
    turned_away: int
    unreadable: list[tuple[Row, ImageError]]


@dataclass(frozen=True)
class Fit:
    head: Head
    objective: Objective
    thresholds: Thresholds
    # Each of the site's chests, judged by a head that never saw its patient.
    site: Change
    # The remembered `val` chests, which are never rehearsed.
    home: Change


Learn = Callable[[Tuner, Site, Objective, int], Head]


def read_site(rows: Sequence[Row], tuner: Tuner) -> tuple[Site, LeftOut]:
    """`test` and `external` rows stay unread."""
    triage = Triage(tuner.parent)

    def frame(_: Row, radiograph: Radiograph) -> NDArray[np.uint8] | None:
        return (
            frame_picture(radiograph.pixels).pixels if triage.assess(radiograph).forward else None
        )

    chests = [row for row in rows if row.label in (*CHEST_LABELS, UNLABELLED)]
    read = map_for_fitting(chests, frame, {"train": 1}, seed=0)
    judged = [(r, p) for r, p in zip(read.rows, read.results, strict=True) if p is not None]
    # One picture under two names would be on both sides of a fold.
    pictures: dict[int, tuple[Row, NDArray[np.uint8]]] = {}
    for row, framed in judged:
        pictures.setdefault(fingerprint(framed), (row, framed))
    kept, turned_away = [row for row, _ in pictures.values()], len(read.rows) - len(judged)
    if (patients := len({row.patient_key for row in kept})) < FEWEST_PATIENTS:
        raise CxrTriageError(
            "too_few_cases",
            f"Tuning needs adult frontal chests of at least {FEWEST_PATIENTS} patients, and has "
            f"those of {patients}. The gates turned away {turned_away} pictures, "
            f"{len(read.unreadable)} cannot be read, and `test` and `external` rows only report.",
        )
    patches = read_patches(tuner.network, [framed for _, framed in pictures.values()])
    return Site(kept, patches, list(pictures)), LeftOut(turned_away, read.unreadable)


def draw_folds(rows: Sequence[Row], count: int, seed: int) -> NDArray[np.intp]:
    """By patient, with each label spread evenly."""
    shares = {str(fold): 1.0 for fold in range(count)}
    # Patients are numbered, since a store's ids are random and would reorder them.
    numbers: dict[str, str] = {}
    names = [numbers.setdefault(row.patient_key, str(len(numbers))) for row in rows]
    plain = [Row(row.path, row.label, patient=name) for row, name in zip(rows, names, strict=True)]
    return np.array([int(row.split or 0) for row in assign_splits(plain, shares, seed)])


def learn_labels(tuner: Tuner, site: Site, objective: Objective, seed: int) -> Head:
    return tuner.tune(site.teach(), objective, seed)


def cross_fit(
    tuner: Tuner,
    site: Site,
    head: Head,
    objective: Objective,
    seed: int,
    learn: Learn = learn_labels,
) -> Fit:
    """Measure `learn`, which made `head` from the whole site, and set thresholds for it.

    Folds let every label both teach and test, which matters when there are a hundred.
    """
    folds, console = draw_folds(site.rows, FOLDS, seed), Console(stderr=True)
    parts = [
        tuner.examine(
            learn(tuner, site.take(folds != fold), objective, seed),
            site.take(folds == fold).patches,
        )
        for fold in track(
            range(FOLDS), "Cross-fitting", console=console, disable=not console.is_terminal
        )
    ]
    after = Evidence.concatenate(parts).take(np.argsort(np.argsort(folds, kind="stable")))
    change = Change(Labelled.of(site.rows, [tuner.examine(tuner.start, site.patches)]), after)
    thresholds = tighten_thresholds(tuner.parent, recall_change(tuner, head, "calibration"), change)
    return Fit(head, objective, thresholds, change, recall_change(tuner, head, "val"))


def recall_change(tuner: Tuner, head: Head, split: str) -> Change:
    memory, rows = tuner.memory, tuner.memory.list_rows(split)
    labels = np.array(CHEST_LABELS)[memory.labels[rows].tolist()]
    sources = memory.sources[rows].cpu().numpy().astype(np.str_)
    before = Labelled(tuner.recall(tuner.start, split), labels, sources)
    return Change(before, tuner.recall(head, split))


def write_bundle(
    tuner: Tuner, site: Site, fit: Fit, memory: Memory, out: Path, seed: int
) -> Bundle:
    parent = tuner.parent
    fit.head.write_to(tuner.network)
    provenance = {
        "recipe": parent.provenance.recipe | {"tuning": asdict(fit.objective) | {"seed": seed}},
        "parent_id": parent.id,
        "site_data": summarise(
            replace(row, split="train", label=row.label or "unlabelled") for row in site.rows
        ),
    }
    return save_bundle(
        out,
        provenance=parent.provenance.model_copy(update=provenance),
        network=graft_head(parent.read(NETWORK), fit.head),
        weights=safetensors.torch.save(compact_weights(tuner.network)),
        stage_weights=fit.head.stage_weight.detach().cpu().numpy(),
        density=parent.density,
        chests=parent.chests,
        calibration=parent.calibration.model_copy(update={"thresholds": fit.thresholds}),
        seen=parent.seen.union(site.fingerprints),
        memory=memory.to_bytes(),
    )
