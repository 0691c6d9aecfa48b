"""What becomes of the suspects: left out of a manifest, or sent back to the readers."""

from collections.abc import Sequence

from cxr_triage.cases.second_reads import ask_second_reads, list_read_twice
from cxr_triage.database import Database
from cxr_triage.evaluation.manifest import Row
from cxr_triage.learning.denoising.checking import Check


def settle_manifest(check: Check, rows: Sequence[Row]) -> list[Row]:
    """The rows without the suspects of `train`. Those that were checked keep their split.

    Thresholds that were set without the chests that look wrong would promise too much.
    """
    kept = {row.path: row for row in (*rows, *check.chests)}
    for row in (suspect.row for suspect in check.suspects):
        if row.split == "train":
            del kept[row.path]
            check.outcomes[row] = "left out"
        else:
            check.outcomes[row] = f"kept, since it is in {row.split}"
    return list(kept.values())


def settle_store(check: Check, database: Database, actor: str, *, send: bool) -> None:
    """While a case waits for its second read, nothing learns from it or measures by it."""
    with database.reading() as session:
        read_twice = list_read_twice(session)
    rows = {suspect.row.path.name: suspect.row for suspect in check.suspects}
    verdicts = [(case_id, row.label) for case_id, row in rows.items()]
    asked = set(ask_second_reads(database, verdicts, actor) if send else ())
    for case_id, row in rows.items():
        if case_id in read_twice:
            check.outcomes[row] = "kept, since two readers agree"
        else:
            check.outcomes[row] = f"{'sent' if case_id in asked else 'not sent'} for a second read"
