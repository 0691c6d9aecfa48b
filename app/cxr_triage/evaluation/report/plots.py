"""The report's plots, as SVG."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cxr_triage.evaluation.baselines import SCORES, Comparison
from cxr_triage.evaluation.metrics import Reliability

_INK, _GUIDE, _FAINT = "#44505c", "#9aa5b1", "#e3e7eb"
# Okabe and Ito's colours, with dashes as well, for readers who cannot tell hues apart.
_LINES = {
    "confidence": ("#0b3c6f", "-"),
    "softmax_response": ("#d55e00", "-"),
    "margin": ("#009e73", "-"),
    "margin_with_masks": ("#56b4e9", "--"),
    "margin_without_masks": ("#e69f00", "-."),
    "margin_with_dropout": ("#6b6b6b", ":"),
    "selective_net": ("#cc79a7", "--"),
}


def plot_risk_coverage(comparison: Comparison) -> bytes:
    figure, axes = open_canvas(6.2, "Share of chests kept, surest first", "Wrong among those kept")
    scores = comparison.scores
    for name, result in scores.items():
        colour, dashes = _LINES[name]
        # The served score is a broad band beneath the rest, so that it hides none that follows it.
        served = name == "confidence"
        axes.plot(
            *zip(*result.curve, strict=True),
            label=SCORES[name],
            color=colour,
            linestyle=dashes,
            linewidth=4.5 if served else 1.2,
            alpha=0.45 if served else 1,
        )
    axes.axhline(comparison.random_aurc, color=_GUIDE, linewidth=0.8, label="At random")
    # One error among the first few cases would otherwise set the scale.
    highest = max(risk for result in scores.values() for kept, risk in result.curve if kept >= 0.1)
    top = max(0.05, 1.1 * highest)
    axes.set(xlim=(0, 1), ylim=(-0.015 * top, min(top, 1.02)))
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=8, labelcolor=_INK)
    return save_svg(figure)


def plot_reliability(reliability: Reliability) -> bytes:
    figure, axes = open_canvas(4.2, "Confidence", "Leaning is right")
    axes.plot([0, 1], [0, 1], color=_GUIDE, linewidth=1, linestyle="--", label="Calibrated")
    colour = _LINES["confidence"][0]
    confidences = [b.confidence for b in reliability.bins]
    lows, highs = ([getattr(b.right, end) for b in reliability.bins] for end in ("low", "high"))
    axes.vlines(confidences, lows, highs, color=colour, alpha=0.35, linewidth=2)
    rates = [b.right.count / b.right.total for b in reliability.bins]
    axes.plot(confidences, rates, "o", color=colour, markersize=4.5, label="Measured, 95% interval")
    least = max(0, min(*confidences, *lows, 0.8) - 0.05)
    axes.set(xlim=(least, 1.015), ylim=(least, 1.015))
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=8, labelcolor=_INK)
    return save_svg(figure)


def open_canvas(width: float, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.set_xlabel(across, color=_INK, fontsize=9)
    axes.set_ylabel(up, color=_INK, fontsize=9)
    axes.tick_params(colors=_INK, labelsize=8.5, length=0, pad=5)
    axes.spines[:].set_visible(False)
    axes.grid(color=_FAINT, linewidth=0.8)
    axes.set_axisbelow(True)
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure, axes


def save_svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg")
    return file.getvalue()
