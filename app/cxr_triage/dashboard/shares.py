"""Shares with their 95% intervals."""

from math import sqrt
from statistics import NormalDist

from pydantic import BaseModel, Field


class Share(BaseModel):
    """`count` of `total`. The other fields are null when there was nothing to count."""

    count: int
    total: int
    value: float | None = None
    low: float | None = Field(default=None, description="Of Wilson's 95% interval.")
    high: float | None = None

    @classmethod
    def of(cls, count: int, total: int) -> Share:
        if not total:
            return cls(count=0, total=0)
        low, high = wilson_interval(count, total, 0.05)
        return cls(count=count, total=total, value=count / total, low=low, high=high)


def wilson_interval(count: int, total: int, alpha: float) -> tuple[float, float]:
    z = NormalDist().inv_cdf(1 - alpha / 2)
    centre = (count + z * z / 2) / (total + z * z)
    reach = z * sqrt(count * (total - count) / total + z * z / 4) / (total + z * z)
    return centre - reach if count else 0.0, centre + reach if count < total else 1.0
