"""Both of PettingZoo's interfaces as one: actions go in, and the agents' turns come out."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlx.envs.games.seat import STATE, Leaves, Reader, Seat
from rlx.envs.gym_values import Nesting, Path, as_space, layers
from rlx.envs.masks import MaskSource
from rlx.errors import ConfigError, DataError
from rlx.util.arrays import as_number

Actions = dict[str, dict[Path, Any]]
"""Each agent's leaves, as numbers or lists of them."""


class Turn(NamedTuple):
    """What an agent finds when it is to move, or has ended."""

    agent: str
    observation: Leaves
    reward: float  # all since its last move
    terminated: bool
    truncated: bool
    info: Any

    @property
    def has_ended(self) -> bool:
        return self.terminated or self.truncated


class Game(Nesting, ABC):
    """A PettingZoo env in Gymnasium's clothes, so that `env.set` and seeding work as for any other.

    Its observation is a list of turns, and its action has an entry for each that has not ended.
    With `central`, each turn's observation has the leaves of `state_space` too.
    """

    def __init__(self, env: Any, mask: MaskSource | None, central: bool) -> None:
        if not getattr(env, "possible_agents", None):
            raise ConfigError("The env must list all its agents in possible_agents.")
        self.env, self.metadata = env, getattr(env, "metadata", {})
        self._by_key = {key: Seat(env, key, mask) for key in env.possible_agents}
        self.seats = {seat.name: seat for seat in self._by_key.values()}
        self._latest: dict[Any, Any] = {}  # each agent's observation
        self._playing: set[Any] = set()  # those that have had a turn, and have not ended
        self._central, self.state_space = central, self._state_space() if central else None

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def inner_layers(self) -> list[Any]:
        chain = [self.env]
        while inner := vars(chain[-1]).get("aec_env") or vars(chain[-1]).get("env"):
            chain.append(inner)
        return [each for each in chain if not type(each).__module__.startswith("pettingzoo.utils")]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[list[Turn], dict[str, Any]]:
        self._playing.clear()
        if not movers(turns := self._begin(seed)):
            raise DataError("After reset(), no agent is to move.")
        return turns, {}

    def step(self, action: Actions) -> tuple[list[Turn], float, bool, bool, dict[str, Any]]:
        seats = [self.seats[name] for name in action]
        turns = self._move({seat.key: seat.as_env_takes(action[seat.name]) for seat in seats})
        if gone := self._playing.difference(self.env.agents):
            raise DataError(
                f"{min(map(str, gone))} has left env.agents without a termination or truncation."
            )
        return turns, 0.0, not movers(turns), False, {}

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    @abstractmethod
    def _begin(self, seed: int | None) -> list[Turn]: ...

    @abstractmethod
    def _move(self, actions: dict[Any, Any]) -> list[Turn]: ...

    def _turn(
        self, key: Any, observation: Any, reward: Any, ends: tuple[Any, Any], info: Any
    ) -> Turn:
        if (seat := self._by_key.get(key)) is None:
            raise DataError(f"The agent {key} is not among the env's possible_agents.")
        if not math.isfinite(reward := as_number(reward, f"{seat.name}'s reward")):
            raise DataError(f"{seat.name}'s reward is {reward}.")
        if observation is None:
            raise DataError(f"{seat.name} has no observation.")
        terminated, truncated = map(bool, ends)
        (self._playing.discard if terminated or truncated else self._playing.add)(key)
        seen = seat.seen(observation, info, terminated or truncated)
        return Turn(seat.name, seen, reward, terminated, truncated, dict(info))

    def _state_space(self) -> gym.Space[Any]:
        """That of the env's `state()`, or else of all observations."""
        self.env.reset(seed=0)
        try:
            state = self.env.state()
        except NotImplementedError:
            spaces = {key: self.env.observation_space(key) for key in self._by_key}
            self._read_each = {key: Reader(x, f"{key}'s observation") for key, x in spaces.items()}
            return as_space({str(key): space for key, space in spaces.items()})
        space = getattr(self.env, "state_space", None)
        space = gym.spaces.Box(-np.inf, np.inf, np.shape(state)) if space is None else space
        self._read_state, self._read_each = Reader(space, "state()"), {}
        return space

    def _with_state(self, turns: list[Turn], observe: Any) -> list[Turn]:
        """`observe` gives an agent's observation, or None if it is absent."""
        if not self._central:
            return turns
        state = {} if self._read_each else self._read_state(self.env.state())
        for key, read in self._read_each.items():
            leaves = read.blank() if (seen := observe(key)) is None else read(seen)
            state |= {(str(key), *path): leaf for path, leaf in leaves.items()}
        for turn in turns:
            turn.observation.update({(STATE, *path): leaf for path, leaf in state.items()})
        return turns


class AtOnce(Game):
    """A `ParallelEnv`: in each step, all agents that are present move."""

    def _begin(self, seed: int | None) -> list[Turn]:
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise DataError("reset() must return (observations, infos), as a ParallelEnv's does.")
        return self._turns([], result[0], {}, {}, {}, result[1])

    def _move(self, actions: dict[Any, Any]) -> list[Turn]:
        moved, result = list(actions), self.env.step(actions)
        if len(result) != 5 or not all(isinstance(part, Mapping) for part in result):
            raise DataError(
                "step() must return five dicts by agent: observations, rewards, terminations, "
                "truncations and infos."
            )
        if unpaid := [key for key in moved if key not in result[1]]:
            raise DataError(f"{unpaid[0]} has moved, but step() gave it no reward.")
        return self._turns(moved, *result)

    def _turns(self, moved: list[Any], *given: Mapping[Any, Any]) -> list[Turn]:
        (observations, rewards, terminations, truncations, infos), turns = given, []
        for key in dict.fromkeys([*moved, *self.env.agents]):
            ends = terminations.get(key, False), truncations.get(key, False)
            if key in moved or not any(ends):
                # Nothing follows a termination, so its observation may be left out.
                seen = observations.get(key, self._latest.get(key) if ends[0] else None)
                turns.append(self._turn(key, seen, rewards.get(key, 0), ends, infos.get(key, {})))
        self._latest = dict(observations)
        return self._with_state(turns, observations.get)


class InTurns(Game):
    """An `AECEnv`: in each step, one agent moves."""

    def _begin(self, seed: int | None) -> list[Turn]:
        self.env.reset(seed=seed)
        self._earned: dict[Any, float] = defaultdict(float)
        return self._turns()

    def _move(self, actions: dict[Any, Any]) -> list[Turn]:
        self._step(*actions.values())
        return self._turns()

    def _step(self, action: Any) -> None:
        self.env.step(action)
        for key, reward in self.env.rewards.items():
            self._earned[key] += as_number(reward, f"{key}'s reward")

    def _turns(self) -> list[Turn]:
        """Those of the agents that have ended, and then that of the next to move."""
        env, turns = self.env, list[Turn]()
        while env.agents and not movers(turns):
            key, (observation, reward, *ends, info) = env.agent_selection, env.last()
            turn = self._turn(key, observation, reward, (ends[0], ends[1]), info)
            if not math.isclose(
                turn.reward, paid := self._earned.pop(key, 0.0), rel_tol=1e-4, abs_tol=1e-4
            ):
                raise DataError(
                    f"last() gives {key} a reward of {turn.reward:g}, but env.rewards has paid it "
                    f"{paid:g} since its last move. In step(), set _cumulative_rewards[agent] = 0, "
                    "clear old rewards, and call _accumulate_rewards()."
                )
            turns += self._with_state([turn], lambda k: env.observe(k) if k in env.agents else None)
            if turn.has_ended:
                self._step(None)
                if key in env.agents and (env.terminations[key] or env.truncations[key]):
                    raise DataError(
                        f"{key} has ended, but stays in env.agents. In step(), call "
                        "_was_dead_step(action) for such an agent."
                    )
        return turns


def movers(turns: list[Turn]) -> list[Turn]:
    return [turn for turn in turns if not turn.has_ended]


def game_in(env: gym.Env[Any, Any]) -> Game:
    return next(layer for layer in layers(env) if isinstance(layer, Game))
