"""Tiny games whose right values are known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

LIVES = {"runner_0": (0, 2), "runner_1": (0, 5), "runner_2": (3, 5)}


class Relay(ParallelEnv):
    """runner_0 falls after two steps, runner_2 joins after three, and time is up after five.

    An agent sees its number, the time and a draw. A step pays 10 times its number plus the time.
    """

    metadata = {"render_fps": 5}  # noqa: RUF012
    possible_agents = list(LIVES)  # noqa: RUF012

    def __init__(self, continuous=False, bonus=0.0, fault=None, length=5, render_mode=None):
        self.bonus, self.fault, self.length, self.time = bonus, fault, length, 0
        self.actions = spaces.Box(0, 2, (1,), np.float64) if continuous else spaces.Discrete(2)

    def observation_space(self, agent):
        return spaces.Box(0, np.inf, (3,))

    def action_space(self, agent):
        return self.actions

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(None if self.fault == "unseeded" else seed)
        self.time, self.agents = 0, ["runner_0", "runner_1"]
        return {agent: self.seen(agent) for agent in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(action in self.actions for action in actions.values())
        self.time += 1
        rewards = {agent: 10 * int(agent[-1]) + self.time + self.bonus for agent in actions}
        fell = {agent: agent == "runner_0" and self.time == 2 for agent in actions}
        late = dict.fromkeys(actions, self.time == self.length and self.fault != "vanishes")
        self.agents = [agent for agent in actions if not fell[agent] and self.time < self.length]
        self.agents += ["runner_2"] * (self.time == 3)
        present = {*actions, *self.agents}
        infos = {agent: {"cost": 2.0} for agent in present}
        return {agent: self.seen(agent) for agent in present}, rewards, fell, late, infos

    def seen(self, agent):
        draw = np.random.default_rng([self.rng.bit_generator.state["state"]["inc"], self.time])
        value = np.nan if self.fault == "spoilt" and self.time == 4 else draw.random()
        return np.float32([int(agent[-1]), self.time, value])

    def render(self):
        return np.full((16, 16, 3), 40 * self.time, np.uint8)


class Stateful(Relay):
    def state(self):
        return np.float32([100 + self.time])


class Signal(ParallelEnv):
    """Only the speaker sees the bit. Both are paid if the listener names it in the second step."""

    metadata = {}  # noqa: RUF012
    possible_agents = ["speaker_0", "listener_0"]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Discrete(2 if agent == "speaker_0" else 4)

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "speaker_0" else spaces.Discrete(2, start=5)

    def reset(self, seed=None, options=None):
        self.bit, self.heard = int(np.random.default_rng(seed).integers(2)), 3
        self.agents = self.possible_agents.copy()
        return {"speaker_0": self.bit, "listener_0": 3}, {}

    def step(self, actions):
        is_over, self.heard = self.heard != 3, int(actions["speaker_0"])
        paid = float(is_over and actions["listener_0"] == 5 + self.bit)
        each = [dict.fromkeys(actions, x) for x in (paid, is_over, False, {})]
        self.agents = [] if is_over else self.agents
        return {"speaker_0": self.bit, "listener_0": self.heard}, *each


class Twins(Signal):
    """Both see the same, and are paid if each names its own number."""

    possible_agents = ["twin_0", "twin_1"]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents.copy()
        return dict.fromkeys(self.agents, np.ones(1, np.float32)), {}

    def step(self, actions):
        self.agents, seen = [], dict.fromkeys(actions, np.ones(1, np.float32))
        rewards = {agent: float(action == int(agent[-1])) for agent, action in actions.items()}
        return seen, rewards, dict.fromkeys(actions, True), dict.fromkeys(actions, False), {}


class Trap(AECEnv):
    """player_0 passes (0) or takes a bait (1), worth 0.25 from the other. Then player_1 moves.

    After the bait it may strike (2), which takes 1 from player_0. Else it can only pass.
    Each sees whose turn it is and whether the bait was taken.
    """

    metadata = {}  # noqa: RUF012
    possible_agents = ["player_0", "player_1"]  # noqa: RUF012

    def __init__(self, mask_in="info", rounds=1, fault=None):
        self.mask_in, self.rounds, self.fault = mask_in, rounds, fault

    def observation_space(self, agent):
        board = spaces.Box(0, 1, (2,))
        flags = spaces.Box(0, 1, (3,), np.int8)
        return board if self.mask_in == "info" else spaces.Dict(board=board, action_mask=flags)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = self.possible_agents.copy(), "player_0"
        self.baited, self.moves = False, 0
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {"action_mask": self.mask(agent)} for agent in self.agents}

    def mask(self, agent):
        return np.int8([1, 1, 0] if agent == "player_0" else [1, 0, self.baited])

    def observe(self, agent):
        board = np.float32([agent == "player_1", self.baited])
        return (
            board if self.mask_in == "info" else {"board": board, "action_mask": self.mask(agent)}
        )

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent]:
            return None if self.fault == "undead" else self._was_dead_step(action)
        assert self.mask(agent)[action]
        gain = [0, 0.25, -1][action]
        self.rewards = {"player_0": gain, "player_1": -gain}
        if self.fault != "accumulates":
            self._cumulative_rewards[agent] = 0
        self._accumulate_rewards()
        self.baited, self.moves = action == 1, self.moves + 1
        self.terminations = dict.fromkeys(self.agents, self.moves == 2 * self.rounds)
        self.agent_selection = self.possible_agents[self.moves % 2]
        self.infos = {agent: {"action_mask": self.mask(agent)} for agent in self.agents}
        return None


def parallel_env(**kwargs):
    return Relay(**kwargs)


def game(name, **kwargs):
    settings = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    return ["env=pettingzoo", f"env.id=games:{name}", *settings]
