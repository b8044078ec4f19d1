"""One training env, which can be put back into the middle of an episode without being pickled."""

import zlib
from array import array
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.envs import gym_values
from rlx.envs.action_masks import ForbiddenAction
from rlx.envs.info import KeptInfo
from rlx.envs.vector.beginnings import Beginnings
from rlx.envs.vector.board import Board
from rlx.util.arrays import conformed

SOURCE = "the env's observation space"


class ReplayableEnv:
    """Remembers the actions of its episode, to replay them.

    It writes to row `number` of `board`. With `life_loss`, a lost life ends an episode for the
    learner, though the game and its score go on.
    """

    def __init__(
        self,
        make: Callable[[], gym.Env[Any, Any]],
        board: Board,
        number: int,
        seeds: np.random.Generator,
        life_loss: bool,
        kept: KeptInfo,
    ) -> None:
        self.env, self._board, self._number = make(), board, number
        self._beginnings, self._life_loss, self._kept = Beginnings(self.env, seeds), life_loss, kept
        self._nested = board.action.dtype.names is not None
        self._rows = [(path, leaf[number, ...]) for path, leaf in board.observation.items()]

    def start(self) -> None:
        self._begin(*self._beginnings.new(int(self._board.run_step[0])))

    def step(self, action: Any) -> float:
        """Gives the reward. The board's end flags and lengths must have been cleared."""
        reward, terminated, truncated, lost_life = self._advance(action)
        if terminated or truncated or lost_life:
            self.end_for_learner(terminated or not truncated, truncated)
            if terminated or truncated:
                board, number = self._board, self._number
                board.score[number], board.length[number] = self._score, len(self._rewards)
                self.start()
        return reward

    def end_for_learner(self, terminated: bool, truncated: bool) -> None:
        board, number = self._board, self._number
        for path, row in self._rows:
            board.final[path][number] = row
        board.terminated[number], board.truncated[number] = terminated, truncated

    def state_dict(self) -> dict[str, Any]:
        return self._beginnings.state_dict() | {
            "actions": np.array(self._actions, dtype=np.uint8),
            "length": len(self._rewards),
            "rewards": zlib.crc32(self._rewards),
            "observation": [row.copy() for _, row in self._rows],
        }

    def load_state_dict(self, state: dict[str, Any]) -> tuple[bool, list[str]]:
        """Replays the episode under way. Gives whether it repeated, and attributes that differ."""
        repeated = False
        with suppress(ForbiddenAction):  # it met other masks
            repeated = self._replay(state)
        return repeated, self._beginnings.differing_from(state)

    def close(self) -> None:
        self.env.close()

    def _replay(self, state: dict[str, Any]) -> bool:
        self._begin(*self._beginnings.again(state))
        layout = self._board.action
        actions = np.frombuffer(state["actions"].tobytes(), layout.dtype)
        actions = actions.reshape(state["length"], *layout.shape[1:])
        for action in one_by_one(actions, self.env.action_space):
            _, terminated, truncated, _ = self._advance(action)
            self._board.replayed[self._number] += 1
            if terminated or truncated:
                return False
        return zlib.crc32(self._rewards) == state["rewards"] and all(
            np.array_equal(row, saved.astype(row.dtype))
            for (_, row), saved in zip(self._rows, state["observation"], strict=True)
        )

    def _begin(self, observation: Any, info: dict[str, Any]) -> None:
        self._actions, self._rewards = bytearray(), array("d")
        self._score, self._lives = 0.0, info["lives"] if self._life_loss else 0
        self._show(observation)

    def _advance(self, action: Any) -> tuple[float, bool, bool, bool]:
        self._actions += action.tobytes()
        if self._nested:
            action = _unpacked(action, self.env.action_space)
        observation, reward, terminated, truncated, info = gym_values.step(self.env, action)
        self._show(observation)
        if self._kept.size:
            self._kept.read(info, self._board.info[self._number])
        self._rewards.append(reward)
        self._score += reward
        if not self._life_loss:
            return reward, terminated, truncated, False
        lives, self._lives = self._lives, info["lives"]
        return reward, terminated, truncated, self._lives < lives

    def _show(self, observation: Any) -> None:
        """Copies it at once, since an env may reuse its arrays."""
        for path, row in self._rows:
            value = gym_values.pick(observation, path) if path else observation
            if type(value) in (int, np.int64):  # a Discrete's
                value = np.asarray(value)
            fits = type(value) is np.ndarray and value.shape == row.shape
            if not (
                fits and (value.dtype == row.dtype or value.dtype.kind == "f" == row.dtype.kind)
            ):
                name = "observation" + "".join(f"[{key!r}]" for key in path)
                value = conformed(value, row.dtype, row.shape, name, SOURCE)
            row[...] = value


def one_by_one(actions: Any, space: gym.Space[Any]) -> list[Any]:
    """Rows of a copy, which the env may keep. A Discrete's are scalars, which envs use as keys."""
    if actions.ndim > 1 or actions.dtype.names or isinstance(space, gym.spaces.Discrete):
        return list(actions.copy())
    return [np.array(action) for action in actions]


def _unpacked(record: Any, space: gym.Space[Any]) -> Any:
    return gym_values.assembled(
        space, lambda path, leaf: gym_values.as_env_takes(record[repr(path)], leaf)
    )
