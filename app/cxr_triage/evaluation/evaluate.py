"""From labelled rows to everything that a report says."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from cxr_triage import NOTICE
from cxr_triage.evaluation.baselines import fit_scorers
from cxr_triage.evaluation.cohorts import Cohort, count_reasons, measure_cohorts
from cxr_triage.evaluation.intervals import Share, measure_shares
from cxr_triage.evaluation.judging import Judged, judge_rows
from cxr_triage.evaluation.manifest import CHEST_LABELS, WRONG_PICTURE_LABELS
from cxr_triage.evaluation.outcomes import number_patients
from cxr_triage.evaluation.selection import Selection
from cxr_triage.evaluation.shortcuts import SourceProbe, probe_sources
from cxr_triage.evaluation.stability import Stability, measure_stability
from cxr_triage.evaluation.targets import Target, check_targets
from cxr_triage.triage import Triage
from cxr_triage.triage.decision import CLASS_NAMES

FORMAT_VERSION = 1
WORST_ERRORS = 12


@dataclass(frozen=True, slots=True)
class CaseResult:
    path: str
    label: str
    split: str | None
    source: str
    predicted: str | None
    leaning: str | None
    confidence: float | None
    reasons: list[str]


@dataclass(frozen=True, slots=True)
class WrongPictures:
    labelled: Share
    # The rest of those without a label got past the gates, and were referred as doubtful chests.
    turned_away: Share
    reasons: dict[str, int]


@dataclass(frozen=True, slots=True)
class UnreadableFile:
    path: str
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Evaluation:
    """As `report.json` holds it."""

    format_version: int
    created_at: str
    model: dict[str, str]
    manifests: list[str]
    notice: str
    # What a reader must know before trusting the figures.
    cautions: list[str]
    targets: list[Target]
    cohorts: list[Cohort]
    baselines_note: str
    # By label, and together under `all`.
    wrong_pictures: dict[str, WrongPictures]
    stability: Stability | None
    source_probes: list[SourceProbe]
    worst_errors: list[CaseResult]
    unreadable: list[UnreadableFile]
    cases: list[CaseResult]


def evaluate(triage: Triage, selection: Selection) -> Evaluation:
    # By path, so that samples and ties do not depend on the manifest's order.
    rows, training = (
        sorted(rows, key=lambda row: str(row.path))
        for rows in (selection.reported, selection.training)
    )
    mapped = judge_rows(triage, rows, "Judging", blank=True)
    chests = [picture for picture in mapped.results if picture.row.label in CHEST_LABELS]
    others = [picture for picture in mapped.results if picture.row.label not in CHEST_LABELS]
    # The matrices are small: more threads spend longer waiting for each other than they save.
    with threadpool_limits(1):
        fitted = fit_scorers(triage, training if chests else [])
        cohorts = measure_cohorts(chests, fitted.scorers)
        source_probes = probe_sources(chests)
    stability = measure_stability(triage, chests)
    wrong_pictures = _measure_wrong_pictures(others)
    bundle = triage.bundle
    return Evaluation(
        format_version=FORMAT_VERSION,
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        model={
            "id": bundle.id,
            "backbone": bundle.provenance.backbone,
            "guarantee": bundle.calibration.thresholds.guarantee,
        },
        manifests=[str(path.resolve()) for path in selection.manifests],
        notice=NOTICE,
        cautions=_cautions(selection, len(mapped.unreadable)) + _chest_cautions(chests),
        targets=check_targets(cohorts, wrong_pictures["all"].labelled, stability),
        cohorts=cohorts,
        baselines_note=fitted.note,
        wrong_pictures=wrong_pictures,
        stability=stability,
        source_probes=source_probes,
        worst_errors=[_describe(picture) for picture in worst_errors(mapped.results)],
        unreadable=[UnreadableFile(str(r.path), e.code, e.message) for r, e in mapped.unreadable],
        cases=[_describe(picture) for picture in mapped.results],
    )


def worst_errors(pictures: Sequence[Judged]) -> list[Judged]:
    """Disease predicted normal, then other wrong predictions, then wrong leanings; surest first."""

    def harm(picture: Judged) -> tuple[bool, bool, bool, float]:
        decision = picture.decision
        predicted, known = decision.label is not None, picture.row.label != "other"
        return decision.label == "normal", predicted, known, decision.confidence or 0

    def is_error(picture: Judged) -> bool:
        decision, label = picture.decision, picture.row.label
        # A chest labelled `other` has no right leaning: to refer it is the right answer.
        named = decision.label if label == "other" else decision.leaning
        return named not in (None, label)

    return heapq.nlargest(WORST_ERRORS, filter(is_error, pictures), key=harm)


def _measure_wrong_pictures(pictures: Sequence[Judged]) -> dict[str, WrongPictures]:
    def measure(group: Sequence[Judged]) -> WrongPictures:
        every = np.ones(len(group), np.bool_)
        questions = {
            "labelled": (np.array([p.decision.label is not None for p in group]), every),
            "turned_away": (np.array([p.decision.leaning is None for p in group]), every),
        }
        shares = measure_shares(questions, number_patients(group))
        return WrongPictures(shares["labelled"], shares["turned_away"], count_reasons(group))

    kinds = {kind: [p for p in pictures if p.row.label == kind] for kind in WRONG_PICTURE_LABELS}
    return {kind: measure(group) for kind, group in kinds.items() if group} | {
        "all": measure(pictures)
    }


def _cautions(selection: Selection, unreadable: int) -> list[str]:
    cautions = []
    if unreadable:
        files = f"{unreadable:,} of {len(selection.reported):,} files"
        cautions.append(f"{files} could not be read, and are in no figure.")
    if count := selection.left_without_split:
        cautions.append(f"Rows left out because their split is empty: {count:,}.")
    seen = sorted(
        {row.split for row in selection.reported} & {"train", "val", "calibration"}, key=str
    )
    cautions += [
        f"If the model was fitted on {split}, the figures there flatter it." for split in seen
    ]
    return cautions


def _chest_cautions(chests: Sequence[Judged]) -> list[str]:
    cautions = []
    labels = {chest.row.label for chest in chests}
    if absent := [name for label, name in CLASS_NAMES.items() if label not in labels]:
        cautions.append(
            f"No chest is labelled {' or '.join(absent)}, so nothing here shows how the model "
            "does on such chests."
        )
    named = Counter(chest.row.patient_key for chest in chests if chest.row.patient)
    if unnamed := len(chests) - named.total():
        cautions.append(
            f"{unnamed:,} of {len(chests):,} chests name no patient, and count as one patient "
            "each. If some share a patient, the intervals are too narrow."
        )
    if (most := max(named.values(), default=0)) > max(1, len(chests) / 2):
        cautions.append(
            f"{most:,} of {len(chests):,} chests have one patient id, which widens the intervals. "
            "If it is an anonymiser's placeholder, give the manifest a patient column."
        )
    return cautions


def _describe(picture: Judged) -> CaseResult:
    row, decision = picture.row, picture.decision
    return CaseResult(
        path=str(row.path),
        label=row.label,
        split=row.split,
        source=row.source,
        predicted=decision.label,
        leaning=decision.leaning,
        confidence=decision.confidence,
        reasons=[reason.code for reason in decision.reasons],
    )
