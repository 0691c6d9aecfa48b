"""Flip labels of ../shared/data, find them beside cleanlab, and retrain without them.

    python -m benchmarks.denoise WORK

A flipped label becomes one of the two others, at random. WORK keeps features and networks, so the
same command resumes.
"""

import argparse
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import GroupKFold, cross_val_predict

from benchmarks.brief_training import SEEDS, fine_tune, read_rows, spread
from benchmarks.tables import print_headings, print_row
from cxr_triage.evaluation.fitting.density import fit_density_filter
from cxr_triage.learning.denoising import suspects
from cxr_triage.learning.denoising.checking import describe_by_bundle, describe_by_imagenet
from cxr_triage.triage import CLASSES, load_bundle
from cxr_triage.triage.preprocessing import frame_picture

PERCENTS = (20, 40)
PENALTIES = (3, 1, 0.3, 0.1, 0.03)
ONE_WAY = {
    f"20% of {true} called {given}": (CLASSES.index(true), CLASSES.index(given))
    for true, given in (("pneumonia", "normal"), ("normal", "pneumonia"), ("pneumonia", "covid19"))
}


class Chests:
    def __init__(self, splits, describe, file):
        rows = read_rows(*splits)
        self.frames = np.stack([frame_picture(row.read().pixels).pixels for row in rows])
        self.classes = np.array([CLASSES.index(row.label) for row in rows])
        self.patients, self.splits = np.array([(row.patient_key, row.split) for row in rows]).T
        if not file.exists():
            np.save(file, suspects.reduce_features(describe(list(self.frames))))
        self.points = np.load(file)


def flip(classes, how, seed):
    rng, labels = np.random.default_rng(seed), classes.copy()
    if how in ONE_WAY:
        true, given = ONE_WAY[how]
        members = rng.permutation(np.flatnonzero(classes == true))
        labels[members[: len(members) // 5]] = given
    else:
        chosen = rng.permutation(len(classes))[: len(classes) * how // 100]
        labels[chosen] = (labels[chosen] + rng.integers(1, 3, len(chosen))) % 3
    return labels


def by_denoise(points, labels, patients, seed):
    return suspects.find_suspects(points, np.array(CLASSES)[labels], patients, seed).suspect


def by_cleanlab(points, labels, patients, seed):
    """On the same features and folds, with the logistic head that fits the labels best."""
    folds = GroupKFold(suspects.FOLDS, shuffle=True, random_state=seed)
    options = {"groups": patients, "cv": folds, "method": "predict_proba"}
    heads = (LogisticRegression(alpha=penalty, max_iter=300) for penalty in PENALTIES[:-1])
    chances = (cross_val_predict(h, points.astype(np.float32), labels, **options) for h in heads)
    return find_label_issues(labels, min(chances, key=lambda c: log_loss(labels, c)), n_jobs=1)


def as_published(points, labels, patients, seed):
    """In the scores of a head that has seen the labels, with DBSCAN's centroids."""
    scores = LogisticRegression().fit(points, labels).decision_function(points)
    density = fit_density_filter(scores, labels, masks=False, seed=seed)
    distances = density.distances(scores)[np.arange(len(labels)), labels]
    found = np.zeros(len(labels), bool)
    for own in (labels == index for index in range(len(CLASSES))):
        scaled = distances[own] / distances.max() * np.sqrt(2)
        if suspects.has_two_modes(suspects.estimate_density(scaled)):
            found[own] = scaled > suspects.cut_by_otsu(scaled)
    return found


FINDERS = {"`denoise`": by_denoise, "cleanlab": by_cleanlab, "as published": as_published}


def find_flips(name, chests, rows, work):
    """Prints a line for each kind of noise, and returns the labels and what each finder found."""
    classes, runs = chests.classes[rows], {}
    for how in (0, *PERCENTS, *ONE_WAY):
        figures = []
        for seed in SEEDS:
            labels, found = flip(classes, how, seed), []
            for find in FINDERS.values():
                file = work / f"{find.__name__} {name} {how} {seed}.npy"
                if not file.exists():
                    np.save(file, find(chests.points[rows], labels, chests.patients[rows], seed))
                found.append(np.load(file))
            by_finder = dict(zip(FINDERS, found, strict=True))
            runs[how, seed] = labels, by_finder | {"truth": labels != classes}
            figures.append([f1_score(labels != classes, f) if how else f.mean() for f in found])
        what = f"{how}: F1" if how in ONE_WAY else f"{how}%: F1" if how else "none: % removed"
        print_row(name, what, *map(spread, np.transpose(figures)))
    return runs


def print_regained(name, runs, retrain, finder="`denoise`"):
    """`retrain` takes labels, the rows to keep, a seed and a name, and gives `test` accuracy."""

    def over_seeds(how, finder=None):
        tag = f"{how}-{'denoised' if finder else 'flipped'}" if how else "clean"
        return [
            retrain(labels, ~found[finder] if finder else labels >= 0, seed, tag)
            for seed in SEEDS
            for labels, found in [runs[how, seed]]
        ]

    clean = over_seeds(0)
    for percent in PERCENTS:
        flipped, denoised = over_seeds(percent), over_seeds(percent, finder)
        regained = (np.mean(denoised) - np.mean(flipped)) / (np.mean(clean) - np.mean(flipped))
        print_row(name, f"{percent}%", *map(spread, (clean, flipped, denoised)), f"{regained:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    work, bundle = parser.parse_args().work, load_bundle()
    work.mkdir(parents=True, exist_ok=True)

    print_headings("features", "flipped", *FINDERS)
    chests = Chests(("train", "val", "test"), describe_by_imagenet, work / "imagenet.npy")
    train, val, test = (chests.splits == split for split in ("train", "val", "test"))
    runs = find_flips("ImageNet", chests, train, work)

    points, truth = chests.points.astype(np.float32), chests.classes

    def fit_head(labels, kept, penalties):
        heads = (LogisticRegression(alpha=penalty, max_iter=300) for penalty in penalties)
        fitted = (head.fit(points[train][kept], labels[kept]) for head in heads)
        return max(fitted, key=lambda head: head.score(points[val], truth[val]))

    def retrain_head(penalties):
        return lambda labels, kept, *_: fit_head(labels, kept, penalties).score(
            points[test], truth[test]
        )

    def retrain_network(labels, kept, seed, tag):
        file = work / f"{tag}-{seed}.safetensors"
        if not (result := file.with_suffix(".npy")).exists():
            network = fine_tune(chests.frames[train][kept], labels[kept], seed, file)
            np.save(result, network.classify(chests.frames[test]))
        return np.mean(np.load(result) == truth[test])

    print()
    print_headings("retrained", "flipped", "true labels", "flipped labels", "denoised", "regained")
    fixed = fit_head(truth[train], slice(None), PENALTIES).alpha
    print_regained("linear head, one penalty throughout", runs, retrain_head([fixed]))
    print_regained("linear head, penalty chosen anew", runs, retrain_head(PENALTIES))
    print_regained("the same, by cleanlab", runs, retrain_head(PENALTIES), "cleanlab")
    print_regained("the same, every flip known", runs, retrain_head(PENALTIES), "truth")
    print_regained("whole network", runs, retrain_network)

    print()
    print_headings("right labels removed at 40%", *CLASSES)
    for finder in FINDERS:
        shares = [
            [found[finder][(labels == c) & (truth[train] == c)].mean() for c in range(len(CLASSES))]
            for labels, found in (runs[40, seed] for seed in SEEDS)
        ]
        print_row(finder, *map(spread, np.transpose(shares)))

    print()
    print_headings("features", "flipped", *FINDERS)
    # The shipped network trained on the true labels of `train`, but on neither of these splits.
    file = work / f"{bundle.id}.npy"
    site = Chests(("val", "calibration"), lambda frames: describe_by_bundle(frames, bundle), file)
    find_flips(f"bundle {bundle.id}", site, slice(None), work)


if __name__ == "__main__":
    main()
