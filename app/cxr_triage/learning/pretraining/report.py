"""What pretraining gave, as a page and in a few lines."""

from pathlib import Path

from cxr_triage import NOTICE
from cxr_triage.evaluation.metrics import REFERRAL_PERCENTS
from cxr_triage.evaluation.report.files import PAGE, write_files
from cxr_triage.evaluation.report.page import open_templates, overlay_url
from cxr_triage.learning.pretraining.probe import SCORES
from cxr_triage.learning.pretraining.run import Pretraining
from cxr_triage.triage.decision import CLASSES


def write_report(result: Pretraining, folder: Path) -> None:
    template = open_templates(__package__).get_template("pretraining.html")
    page = template.render(
        result=result,
        summary=summarise(result),
        unreadable=result.unreadable,
        picture=overlay_url,
        notice=NOTICE,
        CLASSES=CLASSES,
        RATES=REFERRAL_PERCENTS,
        SCORES=SCORES,
    )
    write_files({PAGE: page}, folder)


def summarise(result: Pretraining) -> list[str]:
    before, after = result.variety.values()
    lines = [
        f"Learnt from {result.pictures:,} pictures, without collapse: the features' spread went "
        f"from {before.spread:.2f} to {after.spread:.2f}, and their directions from "
        f"{before.directions:.0f} to {after.directions:.0f}."
    ]
    if result.chests is None:
        return [*lines, "Give --labels to measure whether that helps."]
    for name, probed in result.probed.items():
        errors = probed.errors["centroids"]
        lines.append(
            f"A linear head on {name}'s features is wrong on {errors[0]:.1%} of "
            f"{result.chests.reported}, and on {errors[-1]:.1%} with {REFERRAL_PERCENTS[-1]}% "
            "referred."
        )
    start, end = (probed.errors["centroids"][0] for probed in result.probed.values())
    if end >= start:
        lines.append("By this measure, pretraining did not help.")
    return lines
