"""What a bundle keeps of its training chests, so that a site can rehearse them without an image.

The tuned layers see a chest as an unordered bag of patches. So each patch is kept as the number
of its nearest entry in one codebook, and its place is thrown away. The chest's true features are
kept too, and the codebook has only to tell how far a change of weights moves them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import safetensors.torch
import torch
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin
from torch import Tensor
from torch.nn import functional

from cxr_triage.evaluation.manifest import CHEST_LABELS, SPLITS
from cxr_triage.learning.corpus import Example
from cxr_triage.learning.model import TriageNet
from cxr_triage.learning.tuning.head import Head, read_patches
from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.network import ABNORMAL, COVID19

CODEBOOK_SIZE = 1024
# Of each label.
MOST_CHESTS = {"train": 400, "val": 500, "calibration": 1000}
CENTROID_IMAGES = 5
_PATCHES_PER_ENTRY = 40


@dataclass(frozen=True)
class Memory:
    codebook: Tensor
    # The head's response to each entry, when it gave `features` and `logits`.
    responses: Tensor
    # The rest have a row for each chest.
    codes: Tensor
    features: Tensor
    logits: Tensor
    # Places in `CHEST_LABELS` and `SPLITS`, and a number for each source.
    labels: Tensor
    splits: Tensor
    sources: Tensor
    is_centroid: Tensor

    def list_rows(self, split: str) -> Tensor:
        return (self.splits == SPLITS.index(split)).nonzero()[:, 0]

    def recall(self, head: Head, rows: Tensor) -> Tensor:
        """The features that `head` would give these chests."""
        moved = head.respond(self.codebook) - self.responses
        codes = self.codes[rows].long()
        # As a matrix product, whose gradient is much quicker than `embedding_bag`'s.
        shares = moved.new_zeros(len(codes), len(moved))
        shares.scatter_add_(1, codes, moved.new_full(codes.shape, 1 / codes.shape[1]))
        return self.features[rows] + shares @ moved

    @torch.no_grad()
    def rebase(self, head: Head) -> Self:
        """So that later rehearsal holds on to this head's answers, not the first one's."""
        features = self.recall(head, torch.ones_like(self.is_centroid))
        return replace(
            self,
            responses=head.respond(self.codebook).half(),
            features=features.half(),
            logits=head.judge(features),
        )

    def to_bytes(self) -> bytes:
        tensors = {field.name: getattr(self, field.name) for field in fields(self)}
        return safetensors.torch.save({k: v.cpu().contiguous() for k, v in tensors.items()})

    @classmethod
    def from_bytes(cls, content: bytes, device: torch.device) -> Self:
        return cls(**{k: v.to(device) for k, v in safetensors.torch.load(content).items()})


@torch.no_grad()
def memorise(
    network: TriageNet, examples: Sequence[Example], noisy_sources: Collection[str], seed: int
) -> Memory:
    rng = np.random.default_rng(seed)
    shuffled = [examples[index] for index in rng.permutation(len(examples)).tolist()]
    shuffled.sort(key=lambda example: example.row.source in noisy_sources)
    kept = [
        example
        for split, most in MOST_CHESTS.items()
        for label in CHEST_LABELS
        for example in [e for e in shuffled if (e.row.split, e.row.label) == (split, label)][:most]
    ]
    patches = read_patches(network, [example.framed for example in kept]).cpu()
    head = Head(network).cpu()
    features = head.pool_all(patches)

    every = patches.flatten(0, 1)
    size = min(CODEBOOK_SIZE, len(every) // _PATCHES_PER_ENTRY)
    drawn = rng.choice(len(every), size * _PATCHES_PER_ENTRY, replace=False)
    sample = every[torch.from_numpy(drawn)].float()
    entries = MiniBatchKMeans(size, init="random", n_init=1, batch_size=4096, random_state=seed)
    codebook = torch.from_numpy(entries.fit(sample.numpy()).cluster_centers_).half()
    codes = np.concatenate(
        [entries.predict(some.float().numpy()) for some in torch.split(every, 16384)]
    )

    labels = torch.tensor([CHEST_LABELS.index(example.row.label) for example in kept])
    splits = torch.tensor([SPLITS.index(example.row.split) for example in kept])
    logits = head.judge(features)
    leanings = torch.where(logits[:, ABNORMAL] < 0, 0, torch.where(logits[:, COVID19] < 0, 1, 2))
    right = (splits == SPLITS.index("train")) & (leanings == labels)
    _, sources = np.unique([example.row.source for example in kept], return_inverse=True)
    return Memory(
        codebook=codebook,
        responses=head.respond(codebook).half(),
        codes=torch.from_numpy(codes).view(len(kept), -1).sort().values.short(),
        features=features.half(),
        logits=logits,
        labels=labels,
        splits=splits,
        sources=torch.from_numpy(sources),
        is_centroid=_find_centroid_images(features, torch.where(right, labels, -1), seed),
    )


def _find_centroid_images(features: Tensor, classes: Tensor, seed: int) -> Tensor:
    """The chest nearest each k-means centre of each class. Those of class -1 take no part."""
    found = torch.zeros_like(classes, dtype=torch.bool)
    for index in range(len(CLASSES)):
        rows = (classes == index).nonzero()[:, 0]
        if len(rows) > CENTROID_IMAGES:
            points = functional.normalize(features[rows]).numpy()
            centres = KMeans(CENTROID_IMAGES, random_state=seed).fit(points).cluster_centers_
            rows = rows[pairwise_distances_argmin(centres, points)]
        found[rows] = True
    return found
