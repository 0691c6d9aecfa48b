"""Referral and Grad-CAM++ maps of untrained, supervised and SimSiam networks, on ../shared/data.

    python -m benchmarks.pretrain WORK

WORK keeps each network and its figures, so the same command resumes. It also gets maps.png,
with a row each for untrained, SimSiam, supervised, and SimSiam fine-tuned.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch

from benchmarks.brief_training import BACKBONE, SEEDS, fine_tune, load_imagenet, read_rows, spread
from benchmarks.tables import print_headings, print_row
from cxr_triage.evaluation.manifest import read_manifest
from cxr_triage.evaluation.metrics import REFERRAL_PERCENTS
from cxr_triage.learning.devices import choose_device, place
from cxr_triage.learning.pretraining.collapse import measure_variety
from cxr_triage.learning.pretraining.probe import SCORES, fit_probe
from cxr_triage.learning.pretraining.run import read_pictures
from cxr_triage.learning.pretraining.simsiam import SimSiam, train_simsiam
from cxr_triage.learning.recipe import Recipe
from cxr_triage.triage.preprocessing import crop_to_extent, frame_picture, stretch
from cxr_triage.triage.saliency import grad_cam_plus_plus, render_heat_map, render_overlay
from tests.real import CORPUS

WHOLE = (0, 0, 1, 1)
STEPS = 250


@cache
def read_chests():
    return read_pictures([], read_rows("train", "val", "test"), seed=0)[1]


@cache
def read_pool():
    pool, *_ = read_pictures([], read_manifest(CORPUS / "manifest.csv"), seed=0)
    return torch.from_numpy(np.stack(pool))[:, None]


@cache
def read_lungs():
    """Each `test` chest that has a mask: its frame, and its lungs in that frame."""
    pairs = []
    for row in (row for row in read_rows("test") if row.lungs):
        frame, mask = frame_picture(row.read().pixels), cv2.imread(row.lungs, cv2.IMREAD_GRAYSCALE)
        pairs.append((frame.pixels, stretch(crop_to_extent(mask, frame.extent)) > mask.max() / 2))
    return pairs


def pretrain(seed, work):
    """As `cxr-triage pretrain --labels manifest.csv` does, on all of `train`."""
    start = load_imagenet().backbone.state_dict()
    torch.manual_seed(seed)
    device, file = choose_device(), work / f"simsiam-{seed}.safetensors"
    network = place(SimSiam(BACKBONE, pretrained=False), device)
    network.backbone.load_state_dict(start)
    if not file.exists():
        train_simsiam(network, read_pool().to(device), STEPS, Recipe.batch_size, seed, file)
    network.load_state_dict(safetensors.torch.load_file(file))
    return network


def supervise(seed, file, start=None):
    chests = read_chests()
    train = chests.splits == "train"
    return fine_tune(np.stack(chests.frames)[train], chests.classes[train], seed, file, start)


def measure(encoder, seed, picture):
    chests = read_chests()
    features, _ = encoder.describe(chests.frames)
    np.save(picture.with_suffix(".npy"), features)
    probe = fit_probe(features, chests.classes, chests.splits, seed)

    def explain(frame):
        (activations,) = encoder.map_frames([frame])[1]
        (leaning,), _ = probe.score(activations.mean(axis=(1, 2))[None])
        return grad_cam_plus_plus(activations, probe.weights[leaning])

    shown = (chests.frames[index] for index in chests.shown)
    pngs = (np.frombuffer(render_overlay(f, explain(f), WHOLE), np.uint8) for f in shown)
    cv2.imwrite(picture, np.hstack([cv2.imdecode(png, cv2.IMREAD_REDUCED_COLOR_2) for png in pngs]))
    heats = [(render_heat_map(explain(f), WHOLE, f.shape), lungs) for f, lungs in read_lungs()]
    test = chests.splits == "test"
    return {
        "errors": probe.measure_errors(features[test], chests.classes[test]),
        "heat": np.mean([heat[lungs].sum() / max(1, heat.sum()) for heat, lungs in heats]),
        "peak": np.mean([lungs.flat[heat.argmax()] for heat, lungs in heats]),
        "directions": measure_variety(torch.from_numpy(features[test])).directions,
    }


def print_tables(results):
    rates = (f"{rate}%" for rate in REFERRAL_PERCENTS)
    print_headings("network", "runs", "referred by", *rates, "fall in error, %")
    for name, runs in results.items():
        for score in SCORES:
            errors = np.array([run["errors"][score] for run in runs])
            means = (f"{100 * mean:.1f}" for mean in errors.mean(axis=0))
            print_row(
                name, len(runs), score, *means, spread(1 - errors[:, -1] / errors[:, 0], 100, 0)
            )
    print()
    print_headings(
        "network", "error, %", "heat in the lungs, %", "peak in the lungs, %", "directions"
    )
    for name, runs in results.items():
        error = spread([run["errors"]["softmax"][0] for run in runs])
        heat, peak = (spread([run[key] for run in runs], 100, 0) for key in ("heat", "peak"))
        print_row(name, error, heat, peak, spread([run["directions"] for run in runs], 1, 0))
    area = np.mean([lungs.mean() for _, lungs in read_lungs()])
    print(f"\nThe lungs cover {area:.0%} of the frame in these {len(read_lungs())} chests.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    work = parser.parse_args().work
    work.mkdir(parents=True, exist_ok=True)
    makers = {
        "untrained": lambda _: load_imagenet(),
        "SimSiam": lambda seed: pretrain(seed, work),
        "supervised": lambda seed: supervise(seed, work / f"clean-{seed}.safetensors"),
        "SimSiam, fine-tuned": lambda seed: supervise(
            seed, work / f"fine-tuned-{seed}.safetensors", pretrain(seed, work)
        ),
    }
    results = {name: [] for name in makers}
    for name, make in makers.items():
        for seed in SEEDS[:1] if name == "untrained" else SEEDS:
            file = work / f"{name}-{seed}.json"
            if not file.exists():
                file.write_text(json.dumps(measure(make(seed), seed, file.with_suffix(".png"))))
            results[name].append(json.loads(file.read_text()))
    print_tables(results)
    cv2.imwrite(work / "maps.png", np.vstack([cv2.imread(work / f"{n}-0.png") for n in makers]))


if __name__ == "__main__":
    main()
