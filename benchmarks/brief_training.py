"""What the `denoise` and `pretrain` benchmarks share: the corpus, and a network of a minute."""

import statistics
from functools import cache

import safetensors.torch
import torch
from torch.nn import functional

from cxr_triage.evaluation.manifest import read_manifest
from cxr_triage.learning.devices import choose_device, place
from cxr_triage.learning.encoder import Encoder
from cxr_triage.learning.optimise import optimise
from cxr_triage.learning.phases import LEARNING_RATE
from cxr_triage.learning.pretraining.simsiam import VIEW_SIZE, crop
from cxr_triage.triage import CLASSES
from tests.real import CORPUS

SEEDS = (0, 1, 2)
# Not the recipe's, so that two dozen networks train on one core in minutes.
BACKBONE = "mobilenetv3_small_100.lamb_in1k"
STEPS, BATCH = 150, 32


def read_rows(*splits):
    """The three classes, without `nih`, whose labels are too noisy to call true."""
    rows = read_manifest(CORPUS / "manifest.csv")
    return [r for r in rows if r.split in splits and r.label in CLASSES and r.source != "nih"]


@cache
def load_imagenet():
    return place(Encoder(BACKBONE, pretrained=True), choose_device())


class Classifier(Encoder):
    def __init__(self):
        super().__init__(BACKBONE, pretrained=False)
        self.head = torch.nn.Linear(self.channels, len(CLASSES))

    def forward(self, pixels):
        return self.head(self.encode(pixels)[1].mean((2, 3)))

    @torch.inference_mode()
    def classify(self, frames):
        """By the middle of each frame, at the size of training's crops: whole, it does worse."""
        edge = frames.shape[1] // 8
        middles = torch.as_tensor(frames).to(self.head.weight)[:, None, edge:-edge, edge:-edge]
        views = functional.interpolate(middles / 255, VIEW_SIZE, mode="bilinear")
        return torch.cat([self(batch) for batch in views.split(BATCH)]).argmax(dim=1).cpu().numpy()


def fine_tune(frames, classes, seed, file, start=None):
    """The whole network, by cross-entropy on SimSiam's crops. A run that `file` holds is reused."""
    start, device = start or load_imagenet(), choose_device()
    torch.manual_seed(seed)
    network = place(Classifier(), device)
    network.backbone.load_state_dict(start.backbone.state_dict())
    frames, classes = torch.as_tensor(frames).to(device), torch.as_tensor(classes).to(device)

    def loss():
        rows = torch.randperm(len(frames))[:BATCH]
        return functional.cross_entropy(network(crop(frames[rows, None] / 255)), classes[rows])

    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        optimise(network, loss, steps=STEPS, learning_rate=LEARNING_RATE, seed=seed, result=file)
    network.load_state_dict(safetensors.torch.load_file(file))
    return network.eval()


def spread(values, scale=100, decimals=1):
    """The mean, and the range where there is one."""
    mean, low, high = (f"{scale * f(values):.{decimals}f}" for f in (statistics.fmean, min, max))
    return mean if low == high else f"{mean} ({low} to {high})"
