"""`adapt` and `retrain` beside their baselines at two sites, for docs/learning.md.

    python -m benchmarks.tuning [adapt] [retrain] [network] [--choosing] [--bundle DIR]

Each seed halves a site by patient. Each half teaches once and is judged once, so a figure counts
every chest. Thresholds take three more fits, so decisions are counted for the first seed alone.
"""

import argparse
import copy
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch.nn import functional

from benchmarks.renderings import equalised, film_like, washed_out
from benchmarks.tables import print_headings, print_row
from cxr_triage.evaluation.fitting.labelled import Labelled
from cxr_triage.evaluation.fitting.scaling import fit_scaling
from cxr_triage.evaluation.fitting.site import calibrate_to_site
from cxr_triage.evaluation.fitting.thresholds import Goal
from cxr_triage.evaluation.manifest import DEFAULT_SOURCE, Row, read_manifest
from cxr_triage.learning.devices import choose_device, place
from cxr_triage.learning.tuning.adapt import CENTROID_GUIDED, SELF_TRAINING, choose_method
from cxr_triage.learning.tuning.head import Head, read_patches
from cxr_triage.learning.tuning.report import balanced_error, find_predicted
from cxr_triage.learning.tuning.retrain import RETRAINING, retrain_head
from cxr_triage.learning.tuning.safety import UNLABELLED
from cxr_triage.learning.tuning.self_training import sample_beliefs, self_train
from cxr_triage.learning.tuning.site import cross_fit, draw_folds, learn_labels, read_site
from cxr_triage.learning.tuning.tuner import Objective, Tuner
from cxr_triage.triage import CLASSES, load_bundle
from cxr_triage.triage.preprocessing import frame_picture
from cxr_triage.triage.scores import score_evidence
from tests.real import CORPUS

SEEDS, LABELS = (0, 1, 2), 100
UNTUNED = "the bundle as it is"
PARTS = ("adapt", "retrain", "network")
NETWORK_STEPS, NETWORK_BATCH, NETWORK_RATE = 60, 10, 1.5e-4


@dataclass(frozen=True, slots=True)
class RenderedRow(Row):
    render: Callable = np.asarray

    def read(self):
        radiograph = Row.read(self)
        return replace(radiograph, pixels=self.render(radiograph.pixels))


@dataclass(frozen=True)
class Model:
    head: object
    scaling: object = None
    thresholds: object = None


def read(tuner, split, render=np.asarray):
    rows = [
        RenderedRow(*(getattr(row, field.name) for field in fields(Row)), render)
        for row in read_manifest(CORPUS / "manifest.csv")
        if row.split == split
    ]
    site, _ = read_site([replace(row, split=None, source=DEFAULT_SOURCE) for row in rows], tuner)
    print(f"`{split}`, {render.__name__}: {len(site.rows)} of {len(rows)} pass the gates.\n")
    return site


def draw_labelled(site, seed):
    """At random, by patient: a site cannot pick its classes before it has labelled them."""
    patients = list(dict.fromkeys(row.patient_key for row in site.rows))
    turns = dict(zip(patients, np.random.default_rng(seed).permutation(len(patients)), strict=True))
    order = np.argsort([turns[row.patient_key] for row in site.rows], kind="stable")
    return site.take(np.argsort(order) < LABELS)


def fit(tuner, site, head, objective, seed, learn=learn_labels):
    if seed != SEEDS[0]:
        return Model(head)
    return Model(head, thresholds=cross_fit(tuner, site, head, objective, seed, learn).thresholds)


def adapt(tuner, site, seed):
    objective, learn = choose_method(site)
    return fit(tuner, site, learn(tuner, site, objective, seed), objective, seed, learn)


def try_adapting(tuner, site, seed):
    few, parent = draw_labelled(site, seed), tuner.parent
    with tempfile.TemporaryDirectory() as scratch:
        rows = [replace(row, split=None) for row in few.rows]
        # The default bounds need more than 100 labels, and no goal changes a leaning.
        calibrated = calibrate_to_site(rows, parent, Path(scratch), Goal(0.3), seed).bundle
    chests = Labelled.of(few.rows, [tuner.examine(tuner.start, few.patches)])
    scaling = fit_scaling(chests, parent.density, parent.calibration.scaling)
    blind = replace(site, rows=[replace(row, label=UNLABELLED) for row in site.rows])
    plain = Objective(learning_rate=CENTROID_GUIDED.learning_rate)
    unguided = replace(CENTROID_GUIDED, label_share=1)
    return {
        "`calibrate`": Model(tuner.start, calibrated.calibration.scaling),
        "its scaling alone, on all the labels": Model(tuner.start, scaling),
        "plain fine-tuning": Model(learn_labels(tuner, few, plain, seed)),
        "`adapt` without the centroid term": Model(learn_labels(tuner, few, unguided, seed)),
        "`adapt`": adapt(tuner, few, seed),
        "`adapt`, all the half's labels": Model(learn_labels(tuner, site, CENTROID_GUIDED, seed)),
        "plain self-training": Model(
            self_train(tuner, site.patches, Objective(balanced=True), seed)
        ),
        "`adapt --unlabelled`": adapt(tuner, blind, seed),
    }


def try_floor(tuner, site, seed):
    return {"`adapt`": Model(learn_labels(tuner, draw_labelled(site, seed), CENTROID_GUIDED, seed))}


def try_retraining(tuner, site, seed):
    free, held = replace(RETRAINING, holds_centroid_images=False), replace(RETRAINING, rehearsal=0)
    return {
        "plain fine-tuning": Model(learn_labels(tuner, site, Objective(), seed)),
        "the constraint alone": Model(learn_labels(tuner, site, held, seed)),
        "rehearsal alone": Model(learn_labels(tuner, site, free, seed)),
        "both": Model(learn_labels(tuner, site, RETRAINING, seed)),
        "`retrain`": fit(tuner, site, *retrain_head(tuner, site, seed), seed),
    }


def judge(tuner, model, site):
    """A row for each chest: its class or -1, its leaning, and 1 if predicted (-1 if unknown)."""
    parent, evidence = tuner.parent, tuner.examine(model.head, site.patches)
    scores = score_evidence(evidence, parent.density, model.scaling or parent.calibration.scaling)
    predicted = np.full(len(site.rows), -1)
    if model.thresholds:
        predicted = find_predicted(tuner, evidence, model.thresholds)
    classes = [CLASSES.index(label) if label in CLASSES else -1 for label in site.labels]
    return np.stack([classes, scores.leaning, predicted], axis=1)


def run_trials(tuner, site, home, try_methods):
    """By method, then place, then seed. At home too, no patient who taught is judged."""
    results = defaultdict(lambda: defaultdict(lambda: [[] for _ in SEEDS]))
    untuned = {UNTUNED: Model(tuner.start, thresholds=tuner.parent.calibration.thresholds)}
    for seed in SEEDS:
        halves = draw_folds(site.rows, 2, seed)
        for half in (0, 1):
            teaching = site.take(halves == half)
            taught = {row.patient_key for row in teaching.rows}
            untaught = np.array([row.patient_key not in taught for row in home.rows])
            judged = {"site": site.take(halves != half), "home": home.take(untaught)}
            for name, model in (untuned | try_methods(tuner, teaching, seed)).items():
                for where, chests in judged.items():
                    results[name][where][seed].append(judge(tuner, model, chests))
    return results


def accuracy(leanings, classes):
    return 100 * np.mean(leanings == classes)


def spread(measure, seeds, digits=1):
    tables = [np.concatenate(halves) for halves in seeds]
    values = [measure(*table[table[:, 0] >= 0][:, 1::-1].T) for table in tables]
    return f"{np.mean(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def count_decisions(seeds):
    classes, leanings, predicted = np.concatenate(seeds[0]).T
    if (predicted < 0).any():
        return ""
    named = predicted == 1
    cleared = named & (leanings == 0) & (classes > 0)
    wrong = named & (leanings != classes)
    return f"{named.sum()} / {wrong.sum()} / {cleared.sum()} of {len(classes)}"


def print_uncertainty(tuner, sites):
    """Self-training reads no label, so here it learns from the whole site."""
    print_headings("site", "bundle", "aleatoric", "epistemic", "AUC of each at finding errors")
    for name, site in sites.items():
        adapted = [self_train(tuner, site.patches, SELF_TRAINING, seed) for seed in SEEDS]
        for bundle, heads in {
            "as it is": [tuner.start] * len(SEEDS),
            "self-trained": adapted,
        }.items():
            figures = []
            for head, seed in zip(heads, SEEDS, strict=True):
                _, *doubts = (v.cpu() for v in sample_beliefs(tuner, head, site.patches, seed))
                classes, leanings, _ = judge(tuner, Model(head), site).T
                known = classes >= 0
                areas = [roc_auc_score((leanings != classes)[known], d[known]) for d in doubts]
                figures.append([*(doubt.mean() for doubt in doubts), *areas])
            aleatoric, epistemic, *areas = np.mean(figures, axis=0)
            areas = "{:.2f}, {:.2f}".format(*areas)
            print_row(name, bundle, f"{aleatoric:.3f}", f"{epistemic:.4f}", areas)
    print()


def print_trials(tuner, trials, home, heading, measure):
    decisions = "predicted / wrongly / diseased as normal"
    print_headings("site", "method", heading, "accuracy at home", decisions, "the same at home")
    for name, site, try_methods in trials:
        for method, places in run_trials(tuner, site, home, try_methods).items():
            figures = spread(measure, places["site"]), spread(accuracy, places["home"], 2)
            print_row(name, method, *figures, *map(count_decisions, places.values()))
    print()


def frame(site):
    return [frame_picture(row.read().pixels).pixels for row in site.rows]


def tune_whole_network(tuner, site, seed):
    """Every layer, on flipped and shifted pictures, with the classes drawn equally."""
    torch.manual_seed(seed)
    network = place(copy.deepcopy(tuner.network), choose_device()).eval()
    labels = site.teach().labels
    pixels = torch.from_numpy(np.stack(frame(site))).to(labels.device)[:, None] / 255
    odds = 1 / labels.bincount()[labels]
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, NETWORK_RATE, NETWORK_STEPS, pct_start=0.15
    )
    for step in range(NETWORK_STEPS):
        rows = torch.multinomial(odds, NETWORK_BATCH, replacement=True)
        batch = pixels[rows].roll(torch.randint(-8, 9, (2,)).tolist(), (2, 3))
        logits = network(batch.flip(3) if step % 2 else batch).stage_logits
        optimiser.zero_grad()
        functional.nll_loss(tuner.log_chances(logits), labels[rows]).backward()
        optimiser.step()
        schedule.step()
    return network


def print_whole_network(tuner, sites):
    """What `adapt` gives up by keeping the layers that the gates and the memory rest on."""
    print_headings("site", "class-balanced error, with every layer fine-tuned")
    for name, site in sites.items():
        results = [[] for _ in SEEDS]
        for seed in SEEDS:
            halves = draw_folds(site.rows, 2, seed)
            for half in (0, 1):
                few, judged = (
                    draw_labelled(site.take(halves == half), seed),
                    site.take(halves != half),
                )
                network = tune_whole_network(tuner, few, seed)
                judged = replace(judged, patches=read_patches(network, frame(judged)))
                results[seed].append(judge(tuner, Model(Head(network)), judged))
        print_row(name, spread(balanced_error, results))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="by default all")
    parser.add_argument("--choosing", action="store_true", help="on `val`, to choose settings")
    parser.add_argument("--bundle", type=Path)
    options = parser.parse_args()
    parts, tuner = options.parts or PARTS, Tuner(load_bundle(options.bundle))
    if options.choosing:
        home = read(tuner, "val")
        sites = {render.__name__: read(tuner, "val", render) for render in (washed_out, equalised)}
    else:
        home = read(tuner, "test")
        sites = {"`external`": read(tuner, "external"), "film": read(tuner, "test", film_like)}
    if "adapt" in parts:
        trials = [(name, site, try_adapting) for name, site in sites.items()]
        trials.append(("home", home, try_floor))
        print_trials(tuner, trials, home, "class-balanced error", balanced_error)
        print_uncertainty(tuner, sites)
    if "retrain" in parts:
        trials = [(name, site, try_retraining) for name, site in sites.items()]
        print_trials(tuner, trials, home, "accuracy", accuracy)
    if "network" in parts:
        print_whole_network(tuner, sites)


if __name__ == "__main__":
    main()
