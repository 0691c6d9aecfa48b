import copy

import torch

from cxr_triage.learning.devices import place
from cxr_triage.learning.model import TriageNet
from cxr_triage.learning.recipe import Recipe


def test_the_layers_swapped_for_speed_give_the_same_outputs_and_gradients():
    torch.manual_seed(0)
    plain = TriageNet(Recipe.backbone, pretrained=False)
    quick = place(copy.deepcopy(plain), torch.device("cpu"))
    pixels = torch.rand(4, 1, 96, 96)
    results = []
    for network in (plain, quick):
        torch.manual_seed(1)
        logits = network(pixels).stage_logits
        logits.square().sum().backward()
        results.append((logits, network.backbone.conv_stem.weight.grad))
    for expected, found in zip(*results, strict=True):
        assert (found - expected).norm() < 0.05 * expected.norm()
