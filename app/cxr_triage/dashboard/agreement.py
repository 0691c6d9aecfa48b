"""How often readers agree with the model, in groups that must not be mixed."""

from pydantic import BaseModel, Field

from cxr_triage.cases.schemas import ReviewLabel
from cxr_triage.dashboard.marks import VERDICTS, agreement_key
from cxr_triage.dashboard.shares import Share
from cxr_triage.dashboard.tallies import Counts
from cxr_triage.triage import CLASSES, Label


class ClassAgreement(BaseModel):
    verdicts: dict[ReviewLabel, int] = Field(description="On the cases the model gave this class.")
    confirmed: Share = Field(description="Of those, the ones that readers gave it too (PPV).")
    found: Share = Field(description="Of the group's cases that readers gave it (sensitivity).")


class Agreement(BaseModel):
    """Unreadable images are in `cases` and `verdicts`, and in no share."""

    cases: int
    disagreed: Share
    classes: dict[Label, ClassAgreement]


def measure_agreement(counts: Counts, group: str) -> Agreement:
    verdicts: dict[Label, dict[ReviewLabel, int]] = {}
    for label in CLASSES:
        row = counts.get(agreement_key(group, label), [])
        verdicts[label] = dict.fromkeys(VERDICTS, 0) | dict(zip(VERDICTS, row, strict=False))
    classes = {
        label: ClassAgreement(
            verdicts=row,
            confirmed=Share.of(row[label], sum(row.values()) - row["unreadable"]),
            found=Share.of(row[label], sum(other[label] for other in verdicts.values())),
        )
        for label, row in verdicts.items()
    }
    readable = sum(one.confirmed.total for one in classes.values())
    agreed = sum(one.confirmed.count for one in classes.values())
    return Agreement(
        cases=sum(sum(row.values()) for row in verdicts.values()),
        disagreed=Share.of(readable - agreed, readable),
        classes=classes,
    )
