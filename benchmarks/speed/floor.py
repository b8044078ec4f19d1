"""The least time that a step can take: the env's own, and its arithmetic at the measured peak."""

import timeit
from functools import cache

import torch
from speed.playing import seconds_per_step
from speed.work import Work

from rlx.util.processes import usable_cores

SIDE = 1024


@cache
def peak_flops(precision: str) -> float:
    """Of square matrix products on all cores, in the faster of torch's two libraries."""
    torch.set_num_threads(usable_cores())
    matrix = torch.randn(SIDE, SIDE).to(getattr(torch, precision))
    products = (
        lambda: matrix @ matrix,
        lambda: torch.ops.mkldnn._linear_pointwise(matrix, matrix, None, "none", [], ""),
    )
    return 2 * SIDE**3 / min(min(timeit.repeat(each, number=1, repeat=20)) for each in products)


def floor_seconds(work: Work, precision: str) -> tuple[float, float]:
    """The env's share and the arithmetic's."""
    stepping = 0.0 if work.offline else seconds_per_step(work.env, "=native" in work.settings)
    return stepping, 2 * work.multiply_adds / peak_flops(precision)
