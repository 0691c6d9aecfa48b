"""Training images a second, beside a plain torchvision loop on the same network and images.

    python -m benchmarks.training [--steps 6]

Ours is the loop of `train --teacher-steps 0`, with all its augmentation and losses. The plain one
reads 224 x 224 files, augments them with torchvision and minimises one cross-entropy.
"""

import argparse
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import cv2
import torch
from torchvision import datasets, transforms

from benchmarks.chests import SMALL, real_dicom
from benchmarks.tables import at_least, print_headings, print_row
from cxr_triage.evaluation.manifest import Row
from cxr_triage.imaging import read_radiograph
from cxr_triage.learning.corpus import Example, build_corpus
from cxr_triage.learning.devices import choose_device, place
from cxr_triage.learning.losses import student_loss
from cxr_triage.learning.model import TriageNet
from cxr_triage.learning.optimise import optimise
from cxr_triage.learning.recipe import Recipe
from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.preprocessing import INPUT_SIZE, frame_picture

WARM_UP = 2


def plain_step_starts(framed, folder, steps, device):
    for number in range(steps * Recipe.batch_size):
        label = folder / CLASSES[number % len(CLASSES)]
        label.mkdir(exist_ok=True)
        cv2.imwrite(str(label / f"{number}.png"), framed)
    augment = transforms.Compose(
        [
            transforms.Grayscale(),
            transforms.RandomResizedCrop(INPUT_SIZE, scale=(0.6, 1)),
            transforms.RandomHorizontalFlip(),
            transforms.RandomRotation(10),
            transforms.ColorJitter(0.3, 0.3),
            transforms.RandomApply([transforms.GaussianBlur(5)]),
            transforms.ToTensor(),
        ]
    )
    loader = torch.utils.data.DataLoader(
        datasets.ImageFolder(folder, augment),
        Recipe.batch_size,
        shuffle=True,
        # On a CPU, workers would only take cores from the network.
        num_workers=4 if device.type == "cuda" else 0,
    )
    network = TriageNet(Recipe.backbone, pretrained=False).to(device)
    optimiser = torch.optim.AdamW(network.parameters())
    starts = []
    for pixels, labels in loader:
        starts.append(time.perf_counter())
        optimiser.zero_grad()
        logits = network(pixels.to(device)).stage_logits
        torch.nn.functional.cross_entropy(logits, labels.to(device)).backward()
        optimiser.step()
    return starts


def our_step_starts(framed, folder, steps, device):
    examples = [Example(Row(folder, label), framed, framed) for label in CLASSES * 20]
    corpus = build_corpus(examples, (), 0, device)
    network = place(TriageNet(Recipe.backbone, pretrained=False), device)
    starts = []

    def loss():
        starts.append(time.perf_counter())
        return student_loss(network, None, corpus, Recipe.batch_size)

    optimise(network, loss, steps=steps, learning_rate=1e-4, seed=0, result=folder / "network")
    return starts


def images_a_second(loop, framed, steps, device):
    with tempfile.TemporaryDirectory() as folder:
        starts = loop(framed, Path(folder), WARM_UP + steps + 1, device)[WARM_UP:]
    return Recipe.batch_size / statistics.median(end - start for start, end in pairwise(starts))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=6)
    steps, device = parser.parse_args().steps, choose_device()
    framed = frame_picture(read_radiograph(real_dicom(SMALL)).pixels).pixels
    # First, since ours tunes the process's allocator.
    plain = images_a_second(plain_step_starts, framed, steps, device)
    ours = images_a_second(our_step_starts, framed, steps, device)
    print_headings("device", "cxr-triage, images/s", "plain loop", "ratio (target 2x)")
    print_row(device.type.upper(), f"{ours:.1f}", f"{plain:.1f}", at_least(ours / plain, 2))


if __name__ == "__main__":
    main()
