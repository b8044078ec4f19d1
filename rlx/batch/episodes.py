"""A batch of whole episodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlx.batch import checks, steps
from rlx.batch.steps import FIELDS, LEFT_OUT, TimeStepBatch, changed_in_place
from rlx.spec import EnvSpec, tree

EPISODE_FIELDS = (*FIELDS, "episode_info")


@changed_in_place
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EpisodeBatch(TimeStepBatch):
    """N episodes, one after the other on a single batch axis of `lengths.sum()` steps.

    `len` and indexing count steps, as in a `TimeStepBatch`. `split` and lists count episodes.
    """

    lengths: Any  # (N,): an int64 tensor, which may be given as a list or an array
    episode_info: Any = LEFT_OUT  # as `info`, with batch size (N,)

    def __post_init__(self) -> None:
        given = self.step_type
        super().__post_init__()
        counts = checks.checked_lengths(self.lengths, vars(self))
        first = np.zeros(len(self), bool)
        first[counts.cumsum() - counts] = True
        episodes = torch.Size(counts.shape)
        vars(self).update(
            step_type=checks.checked_step_type(given, first, self.terminated, self.truncated),
            lengths=torch.from_numpy(counts).to(self.reward.device),
            episode_info=checks.checked_rows(
                self.episode_info, episodes, "episode_info", "lengths"
            ),
        )

    @property
    def last_observation(self) -> Any:
        """(N, *spec.observation.shape): what each episode ended on."""
        return self[self.lengths.cumsum(0) - 1].next_observation

    def returns(self, gamma: float = 1.0) -> Tensor:
        """(N,): each episode's discounted sum of rewards, added up in float64."""
        lengths = tree.to_array(self.lengths)
        starts = lengths.cumsum() - lengths
        discounts = float(gamma) ** (np.arange(len(self)) - starts.repeat(lengths))
        sums = np.add.reduceat(tree.to_array(self.reward) * discounts, starts)
        dtype = torch.promote_types(self.reward.dtype, torch.float32)
        return torch.from_numpy(sums).to(dtype).to(self.reward.device)

    def padded(self) -> TimeStepBatch:
        """Batch shape (N, longest), padded with zeros. `extras["mask"]` marks real steps."""
        offsets = torch.arange(int(self.lengths.max()), device=self.lengths.device)
        mask = offsets < self.lengths[:, None]
        starts = self.lengths.cumsum(0) - self.lengths
        return self[(starts[:, None] + offsets) * mask].masked(mask)

    def split(self, sizes: int | Sequence[int] = 1) -> list[Self]:
        """Parts of so many episodes each. It undoes `concatenate`."""
        starts = [0, *self.lengths.cumsum(0).tolist()]
        return [
            self.unchecked(
                **vars(self[starts[first] : starts[stop]]),
                lengths=self.lengths[first:stop],
                episode_info=_rows(self.episode_info, np.arange(first, stop)),
            )
            for first, stop in steps.split_spans(sizes, len(self.lengths))
        ]

    def to_tensordict(self) -> TensorDict:
        """A row a step. The end flags imply `lengths`, and `episode_info` repeats in each row."""
        episode = np.arange(len(self.lengths)).repeat(tree.to_array(self.lengths))
        values = super().to_tensordict()
        values["episode_info"] = _rows(self.episode_info, episode)
        return values

    @classmethod
    def from_tensordict(cls, spec: EnvSpec, values: TensorDict) -> Self:
        fields = steps.known_fields(tree.children(values), EPISODE_FIELDS)
        ended = tree.to_array(fields["terminated"]) | tree.to_array(fields["truncated"])
        ends = np.union1d(np.flatnonzero(ended), [len(ended) - 1])
        if "episode_info" in fields:
            fields["episode_info"] = _rows(fields["episode_info"], ends)
        return cls(spec, **fields, lengths=np.diff(ends, prepend=-1))

    def to_list(self) -> list[dict[str, Any]]:
        """A dict of NumPy values an episode, by field name, with a row a step."""
        return [
            steps.numpy_fields(episode)
            | {"episode_info": steps.to_numpy(_rows(episode.episode_info, np.array(0)))}
            for episode in self.split()
        ]

    @classmethod
    def from_list(cls, spec: EnvSpec, items: Iterable[Mapping[str, Any]]) -> Self:
        """From a dict an episode, with a row a step."""
        episodes = []
        for item in items:
            fields = steps.encoded_fields(spec, steps.known_fields(item, EPISODE_FIELDS))
            info = steps.join([fields.pop("episode_info", {})], "episode_info", stack=True)
            lengths = [fields["reward"].numel()]
            episodes.append(cls(spec, **fields, lengths=lengths, episode_info=info))
        return cls.concatenate(episodes)


def _rows(values: Any, rows: tree.Array) -> Any:
    return tree.map_leaves(
        lambda leaf: leaf[torch.from_numpy(rows) if isinstance(leaf, Tensor) else rows],
        rows.shape,
        values,
    )
