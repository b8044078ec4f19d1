"""One all-reduce for a step's gradients and scalars, which a compiled step can hold."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlx.ranks import group

torch.library.define("rlx::average_over_ranks", "(Tensor(a!) values) -> ()")
torch.library.impl("rlx::average_over_ranks", "default", group.average)
torch.library.register_fake("rlx::average_over_ranks", lambda values: None)


def averaged(
    gradients: Sequence[Tensor], scalars: dict[str, Tensor]
) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The scalars too, so that an update which stops early on one does so on every rank."""
    names = [name for name, x in scalars.items() if x.ndim == 0 and x.is_floating_point()]
    parts = [*gradients, *(scalars[name] for name in names)]
    joined = torch.cat([part.reshape(-1).to(gradients[0].dtype) for part in parts])
    torch.ops.rlx.average_over_ranks(joined)
    pieces = zip(joined.split([part.numel() for part in parts]), parts, strict=True)
    means = [piece.view(part.shape).to(part.dtype) for piece, part in pieces]
    own = dict(zip(names, means[len(gradients) :], strict=True))
    return means[: len(gradients)], scalars | {name: mean.clone() for name, mean in own.items()}
