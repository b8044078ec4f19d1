"""A batch of one as a single env, for evaluation and every command but training."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rlx.envs.gym_values import Path, assembled, pick
from rlx.errors import DataError, mismatch
from rlx.util.arrays import is_tensor, to_numpy


def autoreset_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    # ALE writes the mode into its class's metadata, where each new instance overwrites it.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    if mode is None:
        raise DataError(
            f"{type(env.unwrapped).__name__} must say how it resets, or filler steps could pass "
            "for real ones. Set metadata['autoreset_mode'] to a gymnasium.vector.AutoresetMode."
        )
    return AutoresetMode(mode)


def first_tensor(value: Any) -> Any:
    """A tensor from a nested observation, or None if it has arrays."""
    if isinstance(value, Mapping | tuple) or hasattr(value, "batch_size"):
        parts = value if isinstance(value, tuple) else value.values()
        return next((found for part in parts if (found := first_tensor(part)) is not None), None)
    return value if is_tensor(value) else None


def final_observation(info: dict[str, Any]) -> Any:
    if "final_obs" not in info:
        raise DataError(
            "An episode ended in same-step autoreset mode, but info has no 'final_obs' with its "
            "last observation."
        )
    return info["final_obs"]


def row_of(value: Any, row: int) -> Any:
    """From a batch of nested values, or from Gymnasium's array with an object for each env."""
    if isinstance(value, tuple):
        return tuple(row_of(part, row) for part in value)
    if isinstance(value, Mapping) or hasattr(value, "batch_size"):
        return {key: row_of(part, row) for key, part in value.items()}
    own = value[row]
    return to_numpy(own).copy()[()] if is_tensor(own) or isinstance(own, np.ndarray) else own


class SingleEnv(gym.Env[Any, Any]):
    """It takes and gives NumPy values, also where the batch has tensors."""

    def __init__(self, batch: VectorEnv[Any, Any, Any]) -> None:
        self.batch, self.mode = batch, autoreset_mode(batch)
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space
        self.metadata, self.render_mode = batch.metadata, batch.render_mode
        self.example_tensor: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.batch.reset(seed=seed, options=options)
        self.example_tensor = first_tensor(observation)
        return row_of(observation, 0), self._own(info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        actions = repeated(self.action_space, action, 1, self.example_tensor)
        observation, reward, terminated, truncated, info = self.batch.step(actions)
        if len(reward) != 1:
            raise mismatch("reward", f"{len(reward)} rows", "1 row", "the env's num_envs")
        ends = bool(terminated[0]), bool(truncated[0])
        if any(ends) and self.mode == AutoresetMode.SAME_STEP:
            observation, info = final_observation(info), info.get("final_info", info)
        return row_of(observation, 0), float(reward[0]), *ends, self._own(info)

    def render(self) -> Any:
        frames = self.batch.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.batch.close()

    def _own(self, info: dict[str, Any]) -> dict[str, Any]:
        """Gymnasium marks under `_key` the envs that gave `key`."""
        return {
            key: self._own(value) if isinstance(value, dict) else row_of(value, 0)
            for key, value in info.items()
            if not key.startswith(("_", "final_")) and info.get(f"_{key}", [True])[0]
            if isinstance(value, dict) or np.shape(value)[:1] == (self.batch.num_envs,)
        }


def repeated(space: gym.Space[Any], action: Any, rows: int, example_tensor: Any) -> Any:
    """A single env's action, for each env of a batch."""

    def for_all(path: Path, leaf: gym.Space[Any]) -> Any:
        own = np.asarray(pick(action, path), leaf.dtype)
        return as_batch_takes(np.stack([own] * rows), example_tensor)

    return assembled(space, for_all)


def as_batch_takes(array: Any, example_tensor: Any) -> Any:
    if example_tensor is None:
        return array
    import torch

    return torch.as_tensor(array, device=example_tensor.device)
