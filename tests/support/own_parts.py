"""A user's own policy and samplers, which keep state. They import only public names."""

import numpy as np
import torch
from torch import nn

import rlx
from rlx.algorithms import Algorithm, Learner
from rlx.networks import Actor, Point, Policy
from rlx.samplers import Sampler, beside

CHUNK = 3


class Queuing(Policy):
    """Plans `CHUNK` actions at a time, and plays them whatever it sees meanwhile."""

    def initial_carry(self, rows):
        return {"queue": torch.zeros(rows, CHUNK), "left": torch.zeros(rows, 1, dtype=torch.int64)}

    def step(self, observation, carry, rng=None):
        is_empty = carry["left"] == 0
        queue = torch.where(is_empty, self(observation).mode(), carry["queue"])
        left = torch.where(is_empty, CHUNK, carry["left"]) - 1
        return queue[:, :1], {"queue": queue.roll(-1, 1), "left": left}


class Hoarding(Queuing):
    """It keeps its queue to itself."""

    kept = None

    def step(self, observation, carry, rng=None):
        action, self.kept = super().step(observation, self.kept or carry, rng)
        return action, carry


class Plans(nn.Linear):
    def forward(self, features):
        return Point(super().forward(features).tanh())


class Chunks(Algorithm):
    learns_from, action_kinds = "replay", ("bounded numbers",)

    def __init__(self, setup, hoards: bool = False):
        super().__init__(setup)
        encoder = setup.network.encoder(setup.observation)
        actor = Actor(encoder, Plans(encoder.size, CHUNK))
        self.policy = (Hoarding if hoards else Queuing)(setup.normalizer, actor, setup.actions)
        self.learn = Learner("chunks", self.loss, actor.parameters(), 1e-3)

    def loss(self, batch):
        return (self.policy(batch.observation).mode() - batch.reward[:, None]).square().mean(), {}

    def update(self, data, step):
        return self.learn(data.sample())


class Surprising(Sampler):
    """Draws by the latest TD error of each step, as `prioritized` does."""

    takes_feedback = True

    def __init__(self, size: int = 8):
        self.size = size
        self.clear()

    def sample(self, buffer, rng):
        errors = np.array([self.errors.get(buffer.dropped + n, 1.0) for n in range(len(buffer))])
        indices = rng.choice(len(buffer), self.size, p=errors / errors.sum())
        batch = buffer.read(indices)
        batch.extras["slot"] = beside(batch, indices + buffer.dropped)
        batch.extras["weight"] = beside(batch, np.float32(errors.min() / errors[indices]))
        return batch

    def feedback(self, batch, errors):
        self.errors |= zip(batch.extras["slot"].tolist(), (errors + 1e-3).tolist(), strict=True)

    def clear(self):
        self.errors = {}

    def state_dict(self):
        return {"slots": list(self.errors), "errors": list(self.errors.values())}

    def load_state_dict(self, state):
        self.errors = dict(zip(state["slots"], state["errors"], strict=True))


class FinalGoals(Sampler):
    """Each step's goal is where its episode ended, as with `hindsight`."""

    changes_steps = True

    def __init__(self, size: int = 8):
        self.size = size

    def bind(self, setup):
        self.goals = setup.goals()

    def sample(self, buffer, rng):
        indices = rng.integers(len(buffer), size=self.size)
        batch = buffer.read(indices)
        last = buffer.read(indices + buffer.future(indices) * buffer.num_envs)
        goals = last.next_observation["achieved_goal"]
        for observation in (batch.observation, batch.next_observation):
            observation["desired_goal"].copy_(goals)
        achieved = batch.next_observation["achieved_goal"]
        batch.reward.copy_(beside(batch, self.goals.reward(achieved.numpy(), goals.numpy(), {})))
        return batch


rlx.register("algo", "chunks", Chunks)
rlx.register("batch", "surprising", Surprising)
rlx.register("batch", "final_goals", FinalGoals)
