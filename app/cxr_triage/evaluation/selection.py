"""Which of the manifests' rows an evaluation reports on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cxr_triage.evaluation.manifest import SPLITS, ManifestError, Row, merge_rows, read_manifest
from cxr_triage.evaluation.spellings import SPLIT_SPELLINGS, fold
from cxr_triage.triage.decision import CLASSES

DEFAULT_SPLITS = ("test", "external")


@dataclass(frozen=True)
class Selection:
    manifests: list[Path]
    reported: list[Row]
    # For the baselines that have to be fitted.
    training: list[Row]
    # Rows with an empty split cell in a manifest that has splits.
    left_without_split: int


def select_rows(manifests: Sequence[Path], splits: Sequence[str] = ()) -> Selection:
    """The splits asked for, or else the held-out ones; and all of a manifest that has none."""
    listings = [read_manifest(path) for path in manifests]
    rows = merge_rows(row for listing in listings for row in listing)
    present = [split for split in SPLITS if any(row.split == split for row in rows)]
    names = [name for listed in splits for name in listed.split(",")]
    asked = [SPLIT_SPELLINGS.get(fold(name), name) for name in names]
    unsplit = {row for listing in listings if not any(r.split for r in listing) for row in listing}

    missing = [split for split in asked if split not in present]
    if not asked and present and not set(present) & set(DEFAULT_SPLITS):
        missing = list(DEFAULT_SPLITS)
    if missing:
        advice = (
            f"Choose with --split from: {', '.join(present)}." if present else "None has a split."
        )
        message = f"No row is in the split {' or '.join(map(repr, missing))}. {advice}"
        raise ManifestError("empty_split", message)

    wanted = asked or DEFAULT_SPLITS
    return Selection(
        manifests=list(manifests),
        reported=[row for row in rows if row.split in wanted or row in unsplit],
        training=[row for row in rows if row.split == "train" and row.label in CLASSES],
        left_without_split=sum(row.split is None and row not in unsplit for row in rows),
    )


def sample[T](items: Sequence[T], most: int) -> list[T]:
    """At most this many, the same ones on every run."""
    return random.Random(0).sample(items, min(most, len(items)))
