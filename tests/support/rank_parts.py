"""A user's parts for runs with several processes."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import torch

import rlx
from rlx.algorithms import Algorithm, Cadence
from rlx.algorithms.dqn import DQN
from rlx.networks import Actor, Policy, QHead
from rlx.normalization import Normalizer

from toy_envs import Walk


def rank():
    return torch.distributed.get_rank() if torch.distributed.is_initialized() else 0


class Witness(rlx.Addon):
    """Writes down each rank's steps and batches, and at an evaluation all its state."""

    def __init__(self, setup, online: bool = True):
        super().__init__(setup)
        self.online = online

    def update(self, data, step):
        if self.online:
            self.write(f"steps_{step:04d}", data.rollout())

    def batch(self, batch):
        self.write(f"batch_{time.monotonic_ns()}", batch)
        return batch

    def evaluated(self, row):
        self.write("state", self.setup.algorithm.state_dict())

    def write(self, name, value):
        Path(f"rank_{rank()}").mkdir(exist_ok=True)
        torch.save(value, f"rank_{rank()}/{name}.pt")


class Meddler(rlx.Addon):
    def update(self, data, step):
        with torch.no_grad():
            next(self.policy.parameters()).add_(self.rng.random())


class Quitter(rlx.Addon):
    def update(self, data, step):
        if rank() == 1 and step >= 40:
            self.setup.stop("rank 1 has had enough")


class Largest(Normalizer):
    def __init__(self, spec):
        super().__init__(spec)
        self.register_buffer("largest", torch.zeros(2))
        self.register_buffer("rows", torch.zeros(()))

    def observe(self, steps):
        self.largest.copy_(torch.maximum(self.largest, steps.observation.amax((0, 1))))
        self.rows += steps.reward.numel()


class ByHand(Algorithm):
    learns_from, action_kinds = "rollouts", ("one choice",)

    def __init__(self, setup, learner: bool = False):
        super().__init__(setup)
        encoder = setup.network.encoder(setup.observation)
        actor = Actor(encoder, QHead(encoder.size, setup.actions, False), setup.actions)
        self.policy, self.cadence = Policy(setup.normalizer, actor, setup.actions), Cadence(64)
        if learner:
            self.learn = rlx.algorithms.Learner("q", DQN.loss, actor.parameters(), 0.1)

    def update(self, data, step):
        return {}


class Doomed(Walk):
    """On one rank it goes wrong once there is a file `now`. Each rank leaves its process's id."""

    def __init__(self, fault="none", on=1):
        super().__init__()
        self.fault, self.on = fault, on

    def step(self, action):
        if torch.distributed.is_initialized() and not Path(f"pid_{rank()}").exists():
            Path(f"pid_{rank()}").write_text(str(os.getpid()))
        if rank() == self.on and Path("now").exists():
            if self.fault == "raise":
                raise ZeroDivisionError("the env's own mistake")
            if self.fault == "hang":
                time.sleep(600)
            if self.fault.startswith("SIG"):
                os.kill(os.getpid(), signal.Signals[self.fault])
        return super().step(action)


gym.register("Doomed-v0", Doomed)
rlx.register("addon", "witness", Witness)
rlx.register("addon", "meddler", Meddler)
rlx.register("addon", "quitter", Quitter)
rlx.register("normalization", "largest", Largest)
rlx.register("algo", "by_hand", ByHand)
