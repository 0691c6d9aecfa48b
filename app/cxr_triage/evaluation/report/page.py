"""The report as one HTML file that needs no other."""

import base64
from pathlib import Path

import cv2
import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from cxr_triage.evaluation import baselines, intervals, metrics, shortcuts, stability, targets
from cxr_triage.evaluation.evaluate import CaseResult, Evaluation
from cxr_triage.evaluation.report import plots, wording
from cxr_triage.imaging import ImageError, read_file
from cxr_triage.triage import CLASSES, Triage, render_overlay


def open_templates(*packages: str) -> Environment:
    """The templates of this package and of those named, with the filters that all reports use."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "name": wording.name,
        "percent": wording.percent,
        "number": "{:,}".format,
    }
    return environment


def render_page(evaluation: Evaluation, triage: Triage) -> str:
    environment = open_templates()
    environment.filters |= {
        "counts": wording.counts,
        "interval": wording.interval,
        "points": wording.points,
        "comparison": wording.comparison,
        "goal": wording.goal,
        "verdict": wording.verdict,
        "tally": wording.tally,
        "file_name": lambda path: Path(path).name,
        "risk_coverage": lambda scores: data_url(plots.plot_risk_coverage(scores), "svg+xml"),
        "reliability": lambda bins: data_url(plots.plot_reliability(bins), "svg+xml"),
        "pictures": lambda case: _pictures(case, triage),
    }
    environment.globals |= {
        "CLASSES": CLASSES,
        "COVIDX_CAUTION": wording.COVIDX_CAUTION,
        "FOLDS": shortcuts.FOLDS,
        "MEASURES": metrics.MEASURES,
        "PUBLISHED_ACCURACY": targets.PUBLISHED_ACCURACY,
        "RESAMPLES": intervals.RESAMPLES,
        "SCORES": baselines.SCORES,
        "WAYS": stability.WAYS,
    }
    return environment.get_template("report.html").render(report=evaluation)


def _pictures(case: CaseResult, triage: Triage) -> list[str]:
    """The radiograph plain, and under its heat map."""
    # Read again, so that no picture is held while the rest are judged.
    try:
        radiograph = read_file(Path(case.path))
    except ImageError:
        return []
    assessment = triage.assess(radiograph)
    pixels = radiograph.pixels
    return [overlay_url(pixels), overlay_url(pixels, assessment.saliency, assessment.extent)]


def overlay_url(
    pixels: NDArray[np.uint8],
    saliency: NDArray[np.float32] | None = None,
    extent: tuple[float, float, float, float] = (0, 0, 1, 1),
) -> str:
    """The radiograph as a JPEG that a page can hold, under its heat map if it has one."""
    png = render_overlay(pixels, saliency, extent)
    overlay = np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR))
    return data_url(
        cv2.imencode(".jpg", overlay, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes(), "jpeg"
    )


def data_url(image: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(image).decode()}"
