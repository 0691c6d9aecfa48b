"""The served fast path against torch and pytorch-grad-cam, on the shipped weights."""

import numpy as np
import pytest
import torch

from cxr_triage.imaging import read_file
from cxr_triage.learning.phases import load_network
from cxr_triage.triage import CLASSES, Triage, load_bundle
from cxr_triage.triage.bundle import WEIGHTS
from cxr_triage.triage.network import CLASS_SCORES
from cxr_triage.triage.preprocessing import frame_picture
from tests.real import CORPUS, pydicom_sample

PATHS = [pydicom_sample("RG1_UNCR.dcm"), *sorted(CORPUS.glob("dicom/*"))[::12]]


class ClassScores(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, pixels):
        return self.network(pixels).stage_logits @ torch.from_numpy(CLASS_SCORES).T


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_logits_and_heat_map_match_the_reference(path):
    reference = pytest.importorskip("pytorch_grad_cam")
    bundle, radiograph = load_bundle(), read_file(path)
    assessment = Triage(bundle).assess(radiograph)
    network = load_network(bundle.provenance.backbone, bundle.folder / WEIGHTS)
    pixels = torch.from_numpy(frame_picture(radiograph.pixels).pixels)[None, None] / 255

    logits = network(pixels).stage_logits.detach().numpy()
    np.testing.assert_allclose(assessment.forward.evidence.stage_logits, logits, atol=1e-3)

    leaning = CLASSES.index(assessment.decision.leaning)
    with reference.GradCAMPlusPlus(ClassScores(network), [network.neck]) as method:
        expected = method(pixels, [lambda scores: scores[leaning]])[0]
    ours = torch.nn.functional.interpolate(
        torch.from_numpy(assessment.saliency)[None, None], expected.shape, mode="bilinear"
    )
    assert np.corrcoef(ours.ravel(), expected.ravel())[0, 1] >= 0.999
