"""The settings of a training run. The defaults made the shipped model."""

from dataclasses import dataclass

# For rows that name no split.
SPLIT_SHARES = {"train": 0.7, "val": 0.1, "calibration": 0.2}
SIMSIAM_STEPS = 500


@dataclass(frozen=True)
class Recipe:
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    steps: int = 3500
    # Where the two are the same, the network starts from its teacher's weights.
    teacher: str = "mobilenetv3_large_100.ra_in1k"
    # 0 trains the network on the labels alone.
    teacher_steps: int = 3500
    lung_steps: int = 120
    batch_size: int = 32
    # Sources whose labels were mined from reports.
    noisy_sources: tuple[str, ...] = ()
    seed: int = 0
    # The folder in which `pretrain` left weights for the backbone, to take in place of ImageNet's.
    pretrained: str | None = None
    # Whether the served network learns its heads alone.
    frozen: bool = False
