"""What a careful engineer would write in a day, on our network: the peer in the benchmarks.

pydicom's LUT functions, Pillow, eager PyTorch and pytorch-grad-cam. One forward pass serves
both the decision and the heat map. It has no gates and trims no border.

python -m benchmarks.usual_stack FILE
"""

import io
import json
import sys
import threading
from pathlib import Path

import numpy as np
import pydicom
import safetensors.torch
import torch
from PIL import Image
from pydicom.pixels import apply_modality_lut, apply_voi_lut
from pytorch_grad_cam import GradCAMPlusPlus

from cxr_triage.learning.model import TriageNet
from cxr_triage.triage import CLASSES, load_bundle
from cxr_triage.triage.bundle import WEIGHTS
from cxr_triage.triage.network import CLASS_SCORES
from cxr_triage.triage.preprocessing import INPUT_SIZE


class Classifier(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, pixels):
        outputs = self.network(pixels)
        self.features = outputs.features.detach().numpy()
        return outputs.stage_logits @ torch.from_numpy(CLASS_SCORES).T


class UsualStack:
    def __init__(self):
        self.bundle = load_bundle()
        # Not by `load_network`, whose module would charge this stack for our training's imports.
        network = TriageNet(self.bundle.provenance.backbone, pretrained=False)
        network.load_state_dict(safetensors.torch.load_file(self.bundle.folder / WEIGHTS))
        self.classifier = Classifier(network.eval())
        self.one_pass = threading.Lock()  # pytorch-grad-cam keeps each pass's maps on itself.
        self.grad_cam = GradCAMPlusPlus(self.classifier, [network.neck])

    def assess(self, data):
        """The DICOM dataset, the decision, and the heat map at the network's input size."""
        dataset = pydicom.dcmread(io.BytesIO(data))
        pixels = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
        pixels = pixels.astype(np.float32)
        pixels = (pixels - pixels.min()) / (pixels.max() - pixels.min())
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            pixels = 1 - pixels
        small = Image.fromarray(pixels).resize((INPUT_SIZE, INPUT_SIZE), Image.Resampling.BOX)
        with self.one_pass:
            heat_map = self.grad_cam(torch.from_numpy(np.array(small))[None, None], None)[0]
            features = self.classifier.features

        distances = self.bundle.density.distances(features)[0]
        nearest, second, _ = np.sort(distances)
        confusing = second - nearest < self.bundle.calibration.thresholds.margin
        decision = {
            "decision": "refer" if confusing else "predict",
            "leaning": CLASSES[distances.argmin()],
            "distances": dict(zip(CLASSES, distances.tolist(), strict=True)),
        }
        return dataset, decision, heat_map


if __name__ == "__main__":
    print(json.dumps(UsualStack().assess(Path(sys.argv[1]).read_bytes())[1]))
