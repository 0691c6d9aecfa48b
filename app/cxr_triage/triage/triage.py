"""A radiograph in, an assessment out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cxr_triage.imaging.radiograph import Radiograph
from cxr_triage.triage import gates
from cxr_triage.triage.bundle import NETWORK, Bundle
from cxr_triage.triage.decision import CLASSES, Assessment, Decision, Label, Reason
from cxr_triage.triage.network import CLASS_SCORES, Evidence, Network
from cxr_triage.triage.preprocessing import frame_picture
from cxr_triage.triage.referral import explain_doubts, find_doubts
from cxr_triage.triage.saliency import grad_cam_plus_plus
from cxr_triage.triage.scores import score_evidence

_DECIMALS = 6


class Triage:
    """A bundle, ready to judge radiographs from any number of threads."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.network = Network(bundle.folder / NETWORK)
        self._class_weights = CLASS_SCORES @ bundle.stage_weights

    def assess(self, radiograph: Radiograph) -> Assessment:
        frame = frame_picture(radiograph.pixels)
        gate = gates.check_header(radiograph.header) or gates.check_quality(
            radiograph, frame.pixels
        )
        if gate is None:
            forward = self.network.run(frame.pixels)
            thresholds = self.bundle.calibration.thresholds
            gate = gates.check_picture(
                forward.evidence, radiograph.header, self.bundle.chests, thresholds
            )
        if gate is not None:
            return Assessment(self._turn_away(gate), None, frame.extent)

        decision = self.decide(forward.evidence)
        weights = self._class_weights[CLASSES.index(decision.leaning)]
        saliency = grad_cam_plus_plus(forward.activations, weights)
        return Assessment(decision, saliency, frame.extent, forward)

    def decide(self, evidence: Evidence) -> Decision:
        """Predict or refer one picture that has passed the gates."""
        density, calibration = self.bundle.density, self.bundle.calibration
        scores = score_evidence(evidence, density, calibration.scaling)
        reasons = explain_doubts(find_doubts(scores, density.radii, calibration.thresholds), scores)
        leaning = CLASSES[scores.leaning[0]]
        return Decision(
            decision="refer" if reasons else "predict",
            label=None if reasons else leaning,
            leaning=leaning,
            confidence=round(float(scores.confidence[0]), _DECIMALS),
            reasons=reasons,
            priority="routine" if leaning == "normal" else "high",
            probabilities=_by_class(scores.probabilities[0]),
            distances=_by_class(scores.distances[0]),
            margin=round(float(scores.margin[0]), _DECIMALS),
            margin_threshold=round(calibration.thresholds.margin, _DECIMALS),
            model_id=self.bundle.id,
        )

    def _turn_away(self, reason: Reason) -> Decision:
        return Decision(
            decision="refer",
            label=None,
            leaning=None,
            confidence=None,
            reasons=(reason,),
            priority="routine",
            probabilities=None,
            distances=None,
            margin=None,
            margin_threshold=None,
            model_id=self.bundle.id,
        )


def _by_class(values: Sequence[float] | NDArray[np.floating]) -> dict[Label, float]:
    return {label: round(float(v), _DECIMALS) for label, v in zip(CLASSES, values, strict=True)}
