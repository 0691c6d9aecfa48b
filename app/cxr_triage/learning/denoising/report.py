"""The suspects as a page with their pictures and as a table, and the manifest without them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
from matplotlib.ticker import ScalarFormatter

from cxr_triage import NOTICE
from cxr_triage.evaluation.manifest import Row
from cxr_triage.evaluation.report import plots
from cxr_triage.evaluation.report.files import PAGE, write_files
from cxr_triage.evaluation.report.page import data_url, open_templates, overlay_url
from cxr_triage.imaging import ImageError
from cxr_triage.learning.denoising.checking import Check
from cxr_triage.learning.denoising.suspects import DISTANCES, Findings
from cxr_triage.web.spreadsheet import write_csv

SUSPECTS, KEPT = "suspects.csv", "kept.csv"
MOST_SHOWN = 200


def write_report(check: Check, kept: Sequence[Row] | None, folder: Path) -> None:
    """`kept` is None for the store's cases, which have no files for a manifest to list."""
    doubted = Counter((each.row.source, each.row.label) for each in check.suspects)
    groups = Counter((row.source, row.label) for row in check.chests)
    page = (
        open_templates(__package__)
        .get_template("suspects.html")
        .render(
            check=check,
            summary=summarise(check),
            groups=[(*group, count, doubted[group]) for group, count in sorted(groups.items())],
            shown=check.suspects[:MOST_SHOWN],
            show=_show,
            plot=data_url(_plot_distances(check.findings), "svg+xml"),
            notice=NOTICE,
        )
    )
    header = ("path", "label", "looks_like", "chance_wrong", "distance", "source", "outcome")
    lines = (
        (
            *(each.row.path, each.row.label, each.looks_like),
            *(round(each.chance_wrong, 4), round(each.distance, 4)),
            *(each.row.source, check.outcomes[each.row]),
        )
        for each in check.suspects
    )
    contents = {PAGE: page, SUSPECTS: "".join(write_csv(header, lines))}
    if kept is not None:
        columns = [field.name for field in fields(Row)]
        cells = ([getattr(row, column) for column in columns] for row in kept)
        contents[KEPT] = "".join(write_csv(columns, cells))
    write_files(contents, folder)


def summarise(check: Check) -> list[str]:
    found, total = check.findings, len(check.chests)
    count = len(check.suspects)
    lines = [
        f"Suspect: {count:,} of {total:,} labels ({count / total:.1%})."
        if count
        else f"None of {total:,} labels is suspect: their distances have one mode.",
        f"An estimated {found.noise:.1%} are wrong, by the features of {check.features}.",
    ]
    if unjudged := sorted({row.label for row in check.chests} - set(found.judged_labels)):
        lines.append(f"Not judged, being too few or too like the rest: {', '.join(unjudged)}.")
    outcomes = Counter(check.outcomes.values()).most_common()
    return lines + [f"{outcome.capitalize()}: {number:,}." for outcome, number in outcomes]


def _show(row: Row) -> str | None:
    """Read again, in its own proportions and finer than its frame."""
    try:
        return overlay_url(row.read().pixels)
    except ImageError:
        return None


def _plot_distances(found: Findings) -> bytes:
    figure, axes = plots.open_canvas(6.2, "Distance to the label's centroid", "Pictures")
    figure.set_figheight(3)
    step = 0.05
    counts, *_ = axes.hist(found.distances, np.arange(0, 1.5, step).tolist(), color="#b9c9da")
    expected = found.density * len(found.distances) * step / (DISTANCES[1] - DISTANCES[0])
    axes.plot(DISTANCES, expected, color="#0b3c6f", label="Density")
    if found.cut is not None:
        axes.axvline(found.cut, color="#d55e00", linestyle="--", label="Otsu's cut")
    axes.set(xlim=(0, 1.45), yscale="log", ylim=(0.1, 2 * np.max(counts)))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=8)
    return plots.save_svg(figure)
