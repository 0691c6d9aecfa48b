"""The settings of a training run. The defaults made the shipped model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    steps: int = 8000
    teacher: str = "vit_small_patch14_dinov2.lvd142m"
    # 0 trains the network on the labels alone.
    teacher_steps: int = 2500
    lung_steps: int = 300
    batch_size: int = 192
    # Sources whose labels were mined from reports.
    noisy_sources: tuple[str, ...] = ()
    seed: int = 0
