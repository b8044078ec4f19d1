"""A labelled dataset behind the same loop as an env."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from torch.utils.data import DataLoader

from rlx.envs.iterable.base import Loop, Progression


class PassiveDataset(gym.Env[Any, Any], Loop):
    """One pass an iteration: `for x in ds: label = ds.send(prediction)`.

    `dataset` holds (x, label) pairs, which come one by one as they are, or `batch_size` at a time
    as tensors. Under `step` the label takes the reward's place.
    """

    def __init__(self, dataset: Any, batch_size: int | None = None) -> None:
        self.dataset: Any = dataset if batch_size is None else DataLoader(dataset, batch_size)
        self.progression = Progression()
        self.observation_space, self.action_space = gym.Space(), gym.Space()
        self._pairs: Iterator[Any] = iter(())
        self._pair: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.progression.require_open()
        super().reset(seed=seed)
        self._pairs, self.progression.turn = self._each_pair(), None
        if not self._advance():
            raise ValueError("The dataset gave no pairs.")
        return self._pair[0], {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.progression.require_open()
        if not self.progression.live:
            raise RuntimeError("No pass is under way. Call reset() or start a new iteration.")
        label = self._pair[1]
        goes_on = self._advance()
        return self._pair[0], label, not goes_on, False, {}

    def close(self) -> None:
        self.progression.closed = True

    def _each_pair(self) -> Iterator[Any]:
        if hasattr(self.dataset, "__iter__"):
            yield from self.dataset
        else:
            yield from (self.dataset[index] for index in range(len(self.dataset)))

    def _advance(self) -> bool:
        pair = next(self._pairs, None)
        if pair is not None:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(
                    f"Each item must be an (x, label) pair, not a {type(pair).__name__}."
                )
            self._pair = pair
        self.progression.live = np.bool_(pair is not None)
        return pair is not None
