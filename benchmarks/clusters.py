"""Measures latent groups and similar cases on a labelled corpus, beside one centroid per class.

    python -m benchmarks.clusters MANIFEST [--bundle DIR]

`train` stands for the reviewed cases. Chests that a gate turns away are left out.
"""

import argparse
from dataclasses import astuple, replace
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.tables import print_headings, print_row
from cxr_triage.clusters.fitting import GROUPS_PER_CLASS, VERDICTS, Chests, fit_groups
from cxr_triage.clusters.latents import pack, unpack
from cxr_triage.clusters.measuring import Score, foretell, list_partitions
from cxr_triage.clusters.similar import SIMILAR_CASES
from cxr_triage.clusters.space import Space, find_nearest, rank_highest
from cxr_triage.evaluation.judging import judge_rows
from cxr_triage.evaluation.manifest import read_manifest
from cxr_triage.triage import Triage, load_bundle

SEEDS = (0, 1, 2)
REPORTED = ("val", "test", "external")


def gather(judged, split):
    """The chests of a split as the store would keep them, and their views."""
    own = [one for one in judged if one.row.split == split and one.features is not None]
    facts = [(o.decision.leaning, o.row.label, o.row.patient_key, o.row.view or "") for o in own]
    *named, views = map(np.array, zip(*facts, strict=True))
    return Chests(unpack([pack(one.features) for one in own]), *named), views


def score_partition(partition, known, new):
    return Score.of(foretell(partition, known, new), new.verdicts)


def score_published(known, news, seed):
    """k-means inside each label. A chest takes the label of the nearest of all the centroids."""
    means = KMeans(GROUPS_PER_CLASS, n_init=10, random_state=seed)
    parts = [means.fit(known.features[known.verdicts == v]).cluster_centers_ for v in VERDICTS]

    def partition(chests):
        return find_nearest(chests.features, np.concatenate(parts))

    for new in news:
        chances = np.eye(len(VERDICTS))[partition(new) // GROUPS_PER_CLASS].clip(1e-9)
        log_loss = score_partition(partition, known, new).log_loss
        yield replace(Score.of(chances, new.verdicts), log_loss=log_loss)


def spell(values, form):
    """The mean over the seeds, and how far the furthest lies from it."""
    spread = f"{np.abs(np.subtract(values, np.mean(values))).max():{form}}"
    return f"{np.mean(values):{form}}" + (f" ± {spread}" if float(spread) else "")


def compare_groups(known, news):
    runs, assigned = {}, {}
    for seed in SEEDS:
        fits = {k: fit_groups(known, k, seed) for k in (2, GROUPS_PER_CLASS, 6)}
        *plain, _ = list_partitions(fits[GROUPS_PER_CLASS], known).items()
        scores = {name: [score_partition(p, known, new) for new in news] for name, p in plain}
        scores["k-means inside each label, as published"] = list(score_published(known, news, seed))
        for k, fit in fits.items():
            partition = list_partitions(fit, known)["groups"]
            scores[f"groups, {k} a class"] = [score_partition(partition, known, n) for n in news]
            assigned.setdefault(k, []).append(fit.assign(news[0]))
        for name, own in scores.items():
            runs.setdefault(name, []).append([astuple(score) for score in own])
    measures = [(2, "log loss", 1, ".3f"), (0, "accuracy, %", 100, ".1f")]
    print_headings("", *(f"{name}: `{s}`" for _, name, *_ in measures for s in REPORTED))
    for name, table in runs.items():
        cells = [
            spell(scale * np.array(table)[:, split, column], form)
            for column, _, scale, form in measures
            for split in range(len(REPORTED))
        ]
        print_row(name, *cells)
    print()
    for k, groups in assigned.items():
        alike = min(adjusted_rand_score(*pair) for pair in combinations(groups, 2))
        print(f"{k} a class: two seeds' groups agree on `val` by {alike:.2f} or more (ARI).")


def compare_similar(known, known_views, splits):
    space = Space.fit(known.features)
    means = np.stack([known.features[known.verdicts == v].mean(axis=0) for v in VERDICTS])
    # For each way: where the known chests lie, and from where a new one looks for them.
    ways = {
        "nearest to its class's centroid": (
            known.features,
            lambda f: means[find_nearest(f, means)],
        ),
        "nearest by plain features": (known.features, lambda f: f),
        "similar cases": (space.place(known.features), space.place),
    }
    print_headings("%", *(f"same {what}: `{s}`" for what in ("label", "view") for s in REPORTED))
    for name, (points, place) in ways.items():
        labels, views = [], []
        for new, new_views in splits:
            found = np.array([rank_highest(points @ p, SIMILAR_CASES) for p in place(new.features)])
            labels.append((known.verdicts[found] == new.verdicts[:, None]).mean())
            both = (known_views[found] != "") & (new_views[:, None] != "")
            views.append((known_views[found] == new_views[:, None])[both].mean())
        print_row(name, *(f"{100 * share:.1f}" for share in (*labels, *views)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--bundle", type=Path)
    options = parser.parse_args()
    rows = [row for row in read_manifest(options.manifest) if row.split in ("train", *REPORTED)]
    triage = Triage(load_bundle(options.bundle))
    judged = judge_rows(triage, rows, "Reading radiographs").results
    (known, views), *splits = (gather(judged, split) for split in ("train", *REPORTED))
    sizes = ", ".join(f"{len(chests.verdicts):,}" for chests in (known, *(c for c, _ in splits)))
    print(f"Bundle {triage.bundle.id}. Chests in train, {', '.join(REPORTED)}: {sizes}.\n")
    compare_groups(known, [chests for chests, _ in splits])
    print()
    compare_similar(known, views, splits)


if __name__ == "__main__":
    main()
