"""What a run asks of its training envs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from rlx.envs.info import InfoTotals
from rlx.envs.vector.quick_tests import is_surely_finite, range_test
from rlx.spec import tree
from rlx.spec.leaves import TensorSpec, check_finite
from rlx.spec.tree import Array, Leaves

SOURCE = "the env's observation space"

Act = Callable[[tuple[Leaves, Array] | None], tuple[Leaves, Leaves]]
"""Gives the env's actions, and more columns to store with them.

It takes stacked observations and which of them begin an episode, or None for those that the last
`Steps` ended on.
"""


class Finished(NamedTuple):
    """An episode."""

    score: float
    length: int
    info: dict[str, float]  # summaries of `env.info_keys`
    member: int = 0  # which of a mixture's tasks it was in


class Steps(NamedTuple):
    """One step of every env. An env that ended has begun anew, so there is no filler step.

    The arrays may be written over by the next step.
    """

    action: Leaves
    reward: Array
    terminated: Array
    truncated: Array
    observation: Leaves
    final: Leaves | None  # the true successor, with a row for each env that ended
    more: Leaves  # under "extras" and "info"
    episodes: list[Finished]


class Restored(NamedTuple):
    fresh: list[int]  # the envs that could not go on with their episode
    reasons: list[str]  # why the resume is not exact, if it is not


class VectorEnv(Protocol):
    size: int
    totals: InfoTotals

    def start(self, envs: list[int] | None = None) -> Leaves:
        """Begins an episode in `envs`, or in all."""

    def step(self, act: Act) -> Steps: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> Restored: ...

    def close(self) -> None: ...


class Checks:
    """The values of a batch, checked where they enter."""

    def __init__(self, leaves: Mapping[tree.Path, TensorSpec]) -> None:
        self._leaves = [(path, leaf, range_test(leaf)) for path, leaf in leaves.items()]

    def observations(self, observation: Leaves) -> Leaves:
        for path, leaf, passes in self._leaves:
            if not passes(observation[path]):
                leaf.check_values(observation[path], tree.leaf_name("observation", path), SOURCE)
        return observation

    def rewards(self, reward: Array) -> Array:
        if not is_surely_finite(reward):
            check_finite(reward, "reward", "what can be learnt from")
        return reward
