"""Action masks as envs, datasets and saved policies all read them. It does not import torch."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlx.envs.gym_values import Path
from rlx.errors import ConfigError, DataError, RunError
from rlx.util.arrays import to_numpy

METHOD, LEAF = "action_masks", "action_mask"
REST = "observation"  # the key beside the mask's, if the observation is not a Dict


class MaskError(DataError):
    """A mask is missing or malformed, or allows nothing."""


class ForbiddenAction(RunError):
    """It is raised in the place of the step, so the env never sees the action."""


class Choices:
    """The elements of a discrete action. A mask has their flags one after the other."""

    def __init__(self, space: gym.Space[Any]) -> None:
        if not isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
            raise ConfigError(
                f"spec.action_mask needs Discrete or MultiDiscrete actions, but they are {space}. "
                "Use spec.action_mask=null."
            )
        counts = np.ravel(space.n if isinstance(space, gym.spaces.Discrete) else space.nvec)
        self._space, self._starts = space, np.ravel(space.start).astype(np.int64)
        self._firsts = (counts.cumsum() - counts).astype(np.int64)
        self.size, self._shift = int(counts.sum()), self._firsts - self._starts

    def mask(self, given: Any) -> NDArray[Any]:
        """From one flat array, as sb3-contrib has it, or from one for each element."""
        flags = _flat(given)
        if flags.size != self.size:
            raise MaskError(
                f"The action mask has {flags.size} flags, but {self._space} needs {self.size}."
            )
        if not set(flags.tolist()) <= {0, 1}:
            raise MaskError(f"The action mask must hold 0 and 1, where 1 is legal, but is {given}.")
        return flags.astype(np.int8)

    def require_a_choice(self, masks: NDArray[Any]) -> None:
        """This and `require_allowed` take one env's mask, or a batch of them."""
        if not _all(np.logical_or.reduceat(masks, self._firsts, axis=-1)):
            raise MaskError("The action mask allows no action, in a state that is not terminal.")

    def require_allowed(self, masks: NDArray[Any], actions: Any) -> None:
        places = np.asarray(actions, np.int64).reshape(*masks.shape[:-1], -1) + self._shift
        if not _all(masks[places] if masks.ndim == 1 else np.take_along_axis(masks, places, -1)):
            raise ForbiddenAction(f"The action {actions} is forbidden by the env's action mask.")

    def sample(self, mask: NDArray[Any], rng: np.random.Generator) -> Any:
        chosen = [rng.choice(np.flatnonzero(part)) for part in np.split(mask, self._firsts[1:])]
        return (chosen + self._starts).astype(self._space.dtype).reshape(self._space.shape)[()]


def random_action(env: gym.Env[Any, Any], space: gym.Space[Any]) -> Any:
    """A draw from `space`, a seeded copy of the env's, among the actions that are legal now."""
    if env.has_wrapper_attr("random_legal_action"):
        return env.get_wrapper_attr("random_legal_action")(space.np_random)
    return space.sample()


def _all(flags: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(flags) == flags.size)  # a third of the time of `all`


def _flat(given: Any) -> NDArray[Any]:
    if isinstance(given, tuple | list) and len(given) and np.ndim(given[0]):
        return np.concatenate([_flat(part) for part in given])
    return to_numpy(given).ravel()


def replaced(value: Any, path: Path, leaf: Any) -> Any:
    if not path:
        return leaf
    if hasattr(value, "keys"):
        return {**value, path[0]: replaced(value.get(path[0]), path[1:], leaf)}
    return tuple(
        replaced(v, path[1:], leaf) if str(i) == path[0] else v for i, v in enumerate(value)
    )
