"""Fitted Q evaluation: Le et al. (2019), algorithm 3. A policy's value, from a dataset alone."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlx.algorithms import Learner, td_target
from rlx.batch import TimeStepBatch
from rlx.batch.columns import REWARD
from rlx.buffers import Buffer
from rlx.device import torch_threads
from rlx.networks import Critic, Policy, frozen_copy
from rlx.networks.options import Auto
from rlx.normalization import DatasetNormalizer
from rlx.reproducibility.streams import seeded_globals, stream
from rlx.util.progress import Progress, notice

BATCH, LR, HIDDEN, AT_ONCE = 256, 2e-3, (128, 128), 1024
HORIZONS = 8  # the target moves so fast that the first guess shrinks by e to this power
LARGEST_VALUE = 10.0  # inside the critic
RARE = 0.1  # an action that is this much rarer in its state than in all states is unsupported
MOST_UNSUPPORTED = 0.2
JITTER = 0.1


class FittedQ:
    def __init__(self, steps: Buffer, gamma: float, updates: int, seed: int) -> None:
        self._steps, self._gamma, self._updates, self._seed = steps, gamma, updates, seed
        self._normalizer = DatasetNormalizer(steps.spec)
        self._normalizer.fit(steps.in_order())
        rewards = steps.columns[REWARD]
        self._bounds = np.array([rewards.min(initial=0), rewards.max(initial=0)]) / (1 - gamma)
        # Sparse rewards make the bounds far too wide to be the scale.
        typical = max(np.abs(rewards).mean(dtype=float) / (1 - gamma), np.abs(rewards).max(), 1e-9)
        self._unit = float(typical) / LARGEST_VALUE

    def estimate(
        self, policy: Policy, poll: Callable[[], None] = lambda: None, label: str | None = None
    ) -> dict[str, Any]:
        """The `offline` object of `result.json`, for the policy's likeliest actions."""
        progress = Progress(label, self._updates, "updates") if label else None
        with seeded_globals(self._seed, "fitted Q"), torch_threads(1), progress or nullcontext():
            self._rng, self._actions = stream(self._seed, "fitted Q"), policy.actions
            self._chosen, self._chosen_next = self._actions_of(policy)
            critic = self._critic()
            for update in self._fit_values(critic):
                poll()
                if progress is not None:
                    progress.update(update)
            value = self._values(critic, self._steps.episodes()[0]).mean().item() * self._unit
            unsupported = self._unsupported_share(poll)
        if unsupported > MOST_UNSUPPORTED:
            notice(
                f"Warning: the policy strays from the data. In {unsupported:.0%} of its states the "
                "data hardly has the policy's action, so the estimate may be far off."
            )
        value = float(np.clip(value, *self._bounds))
        return {"value": value, "gamma": self._gamma, "unsupported": unsupported}

    @torch.no_grad()
    def _actions_of(self, policy: Policy) -> list[Tensor]:
        """For each step's observation, and for its next one."""
        chosen: tuple[list[Tensor], list[Tensor]] = [], []
        for part in self._steps.in_order():
            for into, seen in zip(chosen, (part.observation, part.next_observation), strict=True):
                # As the env would get them, and so within its bounds.
                taken = (policy.actions.decode(policy.step(x, {})[0]) for x in seen.split(AT_ONCE))
                into += map(policy.actions.encode, taken)
        return [torch.cat(each) for each in chosen]

    def _critic(self) -> Critic:
        network = Auto(HIDDEN, channels=(16, 32, 32), image_features=128, layer_norm=True)
        return Critic(network, self._steps.spec.observation, self._actions.feature_size)

    def _fit_values(self, critic: Critic) -> Iterator[int]:
        target, (least, most) = frozen_copy(critic), (self._bounds / self._unit).tolist()

        def loss(batch: TimeStepBatch, next_action: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
            with torch.no_grad():
                following = self._of(target, batch.next_observation, next_action).clamp(least, most)
                wanted = td_target(batch, batch.reward / self._unit, following, self._gamma)
            q = self._of(critic, batch.observation, self._actions.encode(batch.action))
            return (q - wanted).square().mean(), {}

        tau = min(HORIZONS / ((1 - self._gamma) * self._updates), 1.0)
        learn = Learner("value", loss, critic.parameters(), LR, targets=[(target, critic)], tau=tau)
        for update in range(self._updates):
            learn.set_lr(LR * (1 - update / self._updates))
            learn(self._steps.read(rows := self._rows()), self._chosen_next[rows])
            yield update + 1

    def _unsupported_share(self, poll: Callable[[], None]) -> float:
        """A classifier tells a state's own action from those of other states, logged or chosen."""
        classifier, encode = self._critic(), self._actions.encode

        def loss(batch: TimeStepBatch, others: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
            own = self._of(classifier, batch.observation, encode(batch.action), JITTER)
            other = self._of(classifier, batch.observation, others, JITTER)
            return (functional.softplus(-own) + functional.softplus(other)).mean(), {}

        learn = Learner("support", loss, classifier.parameters(), LR)
        for _ in range(self._updates // 10):
            poll()
            batch = self._steps.read(self._rows())
            logged, chosen = encode(batch.action).roll(1, 0), self._chosen[self._rows()]
            learn(batch, torch.cat([logged[: BATCH // 2], chosen[BATCH // 2 :]]))
        rows = np.concatenate([self._rows() for _ in range(16)])
        return float((self._values(classifier, rows) < np.log(RARE)).float().mean())

    def _rows(self) -> Any:
        return self._rng.integers(len(self._steps), size=BATCH)

    def _of(self, critic: Critic, observation: Any, action: Tensor, jitter: float = 0) -> Tensor:
        features = self._actions.features(action)
        if jitter:  # or one exact action, such as a bound, would count as absent from any density
            features = features + jitter * torch.randn_like(features)
        values: Tensor = critic(self._normalizer(observation), features)
        return values

    @torch.no_grad()
    def _values(self, critic: Critic, rows: Any) -> Tensor:
        """Of the policy's actions in these steps."""
        parts = np.split(rows, range(AT_ONCE, len(rows), AT_ONCE))
        return torch.cat(
            [self._of(critic, self._steps.read(p).observation, self._chosen[p]) for p in parts]
        )
