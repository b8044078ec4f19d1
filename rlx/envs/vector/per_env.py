"""The training envs, stepped together. This is where their data is checked."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlx.envs.options import EnvOption
from rlx.envs.vector.replayable_env import Observation, Outcome, ReplayableEnv
from rlx.envs.vector.worker import Worker
from rlx.reproducibility.streams import derive_seed, stream
from rlx.spec import Spec, tree
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.leaves import TensorSpec, check_finite
from rlx.spec.tree import Array, Leaves

SOURCE = "the env's observation space"


class Steps(NamedTuple):
    """One step of every env. An env that ended has begun anew, so there is no filler step."""

    reward: Array
    terminated: Array
    truncated: Array
    observation: Leaves
    final: Leaves | None  # a row for each env that ended
    episodes: list[tuple[float, int]]  # the return and length of those that finished


class PerEnvVector:
    """`observation` is the spec of one frame inside rlx, and `action` the env's own."""

    def __init__(
        self,
        make: Callable[[], gym.Env[Any, Any]],
        observation: Spec,
        action: TensorSpec,
        option: EnvOption,
        seed: int,
        imports: Sequence[str] = (),
    ) -> None:
        self._leaves, self._action = tensor_leaves(observation), action
        self._names = [tree.leaf_name("observation", path) for path in self._leaves]
        self._envs: list[ReplayableEnv] = []
        self._workers: list[Worker] = []
        shaping = option.clip_rewards, option.life_loss
        for name in (f"env {number}" for number in range(option.num_envs)):
            make_env = partial(
                ReplayableEnv, make, list(self._leaves), stream(seed, name), *shaping
            )
            if option.vector == "async":
                self._workers.append(Worker(name, make_env, imports, derive_seed(seed, name)))
            else:
                self._envs.append(make_env())
        self.size = option.num_envs

    def start(self, envs: Sequence[int] | None = None) -> Leaves:
        """Begins an episode in `envs`, or in all."""
        chosen = range(self.size) if envs is None else envs
        return self._checked(self._call("start", dict.fromkeys(chosen, ())))

    def step(self, actions: Array) -> Steps:
        actions = self._action.recast(actions)
        outcomes: list[Outcome] = self._call(
            "step", {i: (actions[i, ...],) for i in range(self.size)}
        )
        observations, rewards, terminated, truncated, finals, episodes = zip(*outcomes, strict=True)
        reward = np.array(rewards, np.float32)
        check_finite(reward, "reward", "what can be learnt from")
        ended = [final for final in finals if final is not None]
        return Steps(
            reward,
            np.array(terminated),
            np.array(truncated),
            self._checked(observations),
            self._checked(ended) if ended else None,
            [episode for episode in episodes if episode is not None],
        )

    def state_dict(self) -> dict[str, Any]:
        return {"players": self._call("state_dict", dict.fromkeys(range(self.size), ()))}

    def load_state_dict(self, state: dict[str, Any]) -> tuple[list[int], list[str]]:
        """Gives the envs whose episode came out differently, and the attributes that did."""
        requests = {number: (saved,) for number, saved in enumerate(state["players"])}
        lost = [i for i, same in enumerate(self._call("load_state_dict", requests)) if not same]
        return lost, sorted({name for own in self._call("unrestored", requests) for name in own})

    def close(self) -> None:
        for env in self._envs:
            env.close()
        for worker in self._workers:
            worker.close()

    def _call(self, method: str, arguments: dict[int, tuple[Any, ...]]) -> list[Any]:
        if self._envs:
            return [getattr(self._envs[i], method)(*given) for i, given in arguments.items()]
        for number, given in arguments.items():
            self._workers[number].send(method, *given)
        return [self._workers[number].receive() for number in arguments]

    def _checked(self, observations: Sequence[Observation]) -> Leaves:
        checked = {}
        by_leaf = zip(*observations, strict=True)
        for (path, leaf), name, rows in zip(
            self._leaves.items(), self._names, by_leaf, strict=True
        ):
            for row in rows:
                if row.shape != leaf.shape:
                    leaf.conform(row, (), name, SOURCE)  # raises, with one env's shape
            checked[path] = leaf.conform(rows, (len(rows),), name, SOURCE)
            leaf.check_values(checked[path], name, SOURCE)
        return checked
