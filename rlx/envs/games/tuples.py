"""A Gymnasium env with an entry for each agent in its tuples, as lbforaging and RWARE have."""

from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from rlx.errors import ConfigError


class FromTuples(ParallelEnv):  # type: ignore[misc]
    """Its agents are `agent_0`, `agent_1` and so on. They end together."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        self.env: Any = gym.make(name, disable_env_checker=True, **kwargs)
        spaces: Any = self.env.observation_space, self.env.action_space
        if not all(isinstance(space, gym.spaces.Tuple) for space in spaces):
            raise ConfigError(f"{name} has one agent, since its spaces are no Tuples. Use env=gym.")
        self.possible_agents = [f"agent_{number}" for number in range(len(spaces[1]))]
        self.metadata, self.render_mode = self.env.metadata, self.env.render_mode

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def observation_space(self, agent: str) -> Any:
        return self.env.observation_space[self.possible_agents.index(agent)]

    def action_space(self, agent: str) -> Any:
        return self.env.action_space[self.possible_agents.index(agent)]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, info = self.env.reset(seed=seed, options=options)
        self.agents = self.possible_agents.copy()
        return self._by_agent(observations), dict.fromkeys(self.agents, info)

    def step(self, actions: dict[str, Any]) -> Any:
        agents = self.possible_agents
        observations, reward, *ends, info = self.env.step(tuple(actions[each] for each in agents))
        ends = [bool(np.all(flags)) for flags in ends]
        self.agents = [] if any(ends) else agents.copy()
        rewards = self._by_agent(np.broadcast_to(reward, len(agents)))
        return (
            self._by_agent(observations),
            rewards,
            *(dict.fromkeys(agents, x) for x in (*ends, info)),
        )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
