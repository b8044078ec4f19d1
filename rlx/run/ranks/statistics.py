"""Keeping alike on all ranks what no gradient trains, and checking that the rest is."""

import zlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlx.batch import TimeStepBatch
from rlx.normalization import Normalizer
from rlx.ranks import group
from rlx.run.ranks.messages import as_message, from_message
from rlx.spec import tree


def share_normalizers(roots: Sequence[nn.Module]) -> None:
    for module in (module for root in roots for module in root.modules()):
        if isinstance(module, Normalizer):
            module.share_statistics()


def of_all_ranks(steps: TimeStepBatch) -> TimeStepBatch:
    """From (T, num_envs) of each rank to (T, all their envs)."""
    own = as_message(tree.to_leaves(steps.to_tensordict()))
    shares = [from_message(message) for message in group.gathered_bytes(own)]
    joined: Any = torch.cat([tree.nest(leaves, steps.batch_size) for leaves in shares], 1)
    return TimeStepBatch.from_tensordict(steps.spec, joined)


class LayerStatistics:
    """The saved buffers of layers that have weights or normalise batches.

    The buffers of an algorithm or add-on itself may be of its envs, so they stay each rank's own.
    """

    def __init__(self, roots: Sequence[nn.Module]) -> None:
        layers = dict.fromkeys(m for root in roots for m in root.modules() if m not in roots)
        self._places = [
            (layer, name)
            for layer in layers
            if list(layer.parameters(False)) or getattr(layer, "track_running_stats", False)
            for name, buffer in layer.named_buffers(recurse=False)
            if buffer.is_floating_point() and name in layer.state_dict()
        ]

    def average(self) -> None:
        if buffers := [getattr(layer, name) for layer, name in self._places]:
            # In float64 the mean of equal values is that value, so constants do not drift.
            joined = torch.cat([buffer.detach().reshape(-1).double() for buffer in buffers])
            group.average(joined)
            for buffer, mean in zip(
                buffers, joined.split([*map(torch.numel, buffers)]), strict=True
            ):
                buffer.detach().copy_(mean.view(buffer.shape))


def checksums(weights: dict[str, Tensor]) -> dict[str, int]:
    return {
        name: zlib.crc32(x.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        for name, x in weights.items()
    }
