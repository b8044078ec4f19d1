"""One stored episode as the columns that a buffer holds, with all that a live env would apply."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlx.batch import columns
from rlx.datasets.minari.reader import Episode, StoredDataset
from rlx.datasets.playback import Wrap, played
from rlx.errors import DataError
from rlx.spec import EnvSpec, tree
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.leaves import check_finite
from rlx.spec.tree import Array, Leaves

LENGTH, RETURN = ("length",), ("return",)


class Rows(NamedTuple):
    columns: Leaves
    outside: dict[str, int]  # by leaf, how many steps have a value outside its bounds


@dataclass(frozen=True)
class Preprocessing:
    spec: EnvSpec
    wrap: Wrap
    thread_safe: bool  # a user's wrapper may draw from the global generators
    clip_rewards: bool
    life_loss: bool
    masked: bool = False

    def rows(self, dataset: StoredDataset, number: int) -> Rows:
        stored = dataset.episode(number, infos=self.life_loss or self.masked)
        episode = played(dataset, number, stored, self.wrap, self.spec.observation)
        with dataset.blamed(f"episode {number} after preprocessing"), np.errstate(over="ignore"):
            terminated = episode.terminated
            if self.life_loss:
                terminated = terminated | _lost_lives(stored)[: len(terminated)]
            return self._rows(episode, terminated)

    def _rows(self, episode: Episode, terminated: Array) -> Rows:
        steps = len(episode.rewards)
        ends = np.flatnonzero(terminated | episode.truncated) + 1
        lengths = np.diff(ends, prepend=0)
        rewards = np.sign(episode.rewards) if self.clip_rewards else episode.rewards
        rows: Leaves = {
            columns.REWARD: rewards.astype(np.float32),
            columns.TERMINATED: terminated,
            columns.TRUNCATED: episode.truncated,
            columns.AGE: np.arange(steps) - np.repeat(ends - lengths, lengths),
            LENGTH: lengths,
            RETURN: np.array([episode.rewards.sum(dtype=np.float64)]),
        }
        check_finite(episode.rewards.astype(np.float32), "rewards", "what can be learnt from")
        outside = {}
        for path, leaf in tensor_leaves(self.spec.action).items():
            name, actions = (
                tree.leaf_name("actions", path),
                episode.actions[path].astype(leaf.numpy_dtype),
            )
            check_finite(actions, name, "what can be learnt from")
            outside[name] = leaf.rows_outside(actions)
            rows["action", *path] = np.clip(actions, leaf.lowest, leaf.highest)
        for path, leaf in tensor_leaves(self.spec.observation).items():
            name, source = tree.leaf_name("observations", path), "the wrappers' space"
            values = leaf.conform(episode.observations[path], (steps + 1,), name, source)
            leaf.check_values(values, name, source)
            outside[name] = leaf.rows_outside(values)
            rows["observation", *path], rows["last", *path] = values[:-1], values[ends]
        return Rows(rows, outside)


def records_lives(dataset: StoredDataset) -> bool:
    return "lives" in dataset.episode(0, infos=True).info


def _lost_lives(episode: Episode) -> Array:
    if "lives" not in episode.info:
        raise DataError("infos['lives'] is missing")
    lives = episode.info["lives"].reshape(-1).astype(np.int64)
    first = episode.episode_info.get("lives", lives[:1]).reshape(-1).astype(np.int64)
    lost: Array = np.diff(lives, prepend=first) < 0
    return lost
