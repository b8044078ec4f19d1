"""A user's own add-ons. They import only public names."""

import math
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

import rlx
from rlx.algorithms import Learner
from rlx.ranges import Positive


class Bonus(rlx.Addon):
    def __init__(self, setup, weight: float = 1.0):
        super().__init__(setup)
        self.weight = weight

    def batch(self, batch):
        batch.reward += self.weight
        return batch


class Double(rlx.Addon):
    def batch(self, batch):
        batch.reward.mul_(2)
        return batch


class Seen(rlx.Addon):
    """A bonus of the observation's first number."""

    def batch(self, batch):
        batch.reward.add_(batch.observation[..., 0])
        return batch


class Noisy(rlx.Addon):
    """It has a buffer, a learner and a stream, and each of them shapes the rewards."""

    def __init__(self, setup):
        super().__init__(setup)
        self.register_buffer("calls", torch.zeros(()))
        self.guess = nn.Linear(1, 1)
        self.learn = Learner(setup.name, self.error, self.guess.parameters(), 0.1)

    def update(self, data, step):
        self.calls += 1
        return self.learn(data.sample().reward)

    def batch(self, batch):
        batch.reward.add_(self.normal(*batch.batch_size) * self.guess.bias / self.calls)
        return batch

    def error(self, reward):
        return (self.guess(torch.ones_like(reward)[:, None])[:, 0] - reward).square().mean(), {}


class Decode(rlx.Addon):
    """An auxiliary loss: the observation, from the actor's features."""

    def __init__(self, setup, weight: float = 1.0):
        super().__init__(setup)
        self.weight = weight
        self.head = nn.Linear(self.policy.actor.encoder.size, setup.observation_size)

    def loss(self, batch):
        error = self.head(self.features(batch.observation)) - batch.observation
        return self.weight * error.square().mean()


class Pull(rlx.Addon):
    """Its gradient is 1 for each of the head's biases, and for a weight of its own."""

    def __init__(self, setup):
        super().__init__(setup)
        self.own = nn.Parameter(torch.zeros(()))

    def loss(self, batch):
        return self.policy.actor.head.logits.bias.sum() + self.own


class Enough(rlx.Addon):
    def __init__(self, setup, after: int = 2):
        super().__init__(setup)
        self.after = after
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    def evaluated(self, row):
        self.count += 1
        if self.count == self.after:
            self.stop(f"enough at {row['step']}")


class Pictures(rlx.Addon):
    def update(self, data, step):
        return {
            "debug/values": rlx.Histogram(torch.tensor([0.0, 0.0, step, math.nan])),
            "debug/picture": rlx.Image(np.full((3, 5, 7), step % 256, np.uint8)),
        }


class Logs(rlx.Addon):
    def __init__(self, setup, metric: str = "train/mine", values: tuple[float, ...] = (1.0,)):
        super().__init__(setup)
        self.metric, self.values = metric, values

    def update(self, data, step):
        return {self.metric: self.values[min((step - 1) // 100, len(self.values) - 1)]}


class Stale(rlx.Addon):
    def __init__(self, setup, weight: Positive = 1.0):
        super().__init__(setup)
        self.weight, self.root = weight, math.sqrt(weight)


class Forgetful(rlx.Addon):
    calls = 0

    def __init__(self, setup):
        super().__init__(setup)
        self.count, self.layer, self.own = 0, nn.Linear(1, 1), np.random.default_rng(0)
        self.adam = torch.optim.Adam(self.layer.parameters())
        self.totals, self.weights = SimpleNamespace(sum=0), list(self.layer.parameters())

    def update(self, data, step):
        self.count += 1
        self.calls += 1
        self.totals.sum += self.own.random()
        self.layer.weight.sum().backward()
        self.adam.step()


class Shadowed(rlx.Addon):
    def __init__(self, setup):
        super().__init__(setup)
        self.features = nn.Linear(1, 1)


class Drops(rlx.Addon):
    def batch(self, batch):
        batch.reward.add_(1)


for addon in (
    Bonus,
    Double,
    Seen,
    Noisy,
    Decode,
    Pull,
    Enough,
    Pictures,
    Logs,
    Stale,
    Forgetful,
    Shadowed,
    Drops,
):
    rlx.register("addon", addon.__name__.lower(), addon)
