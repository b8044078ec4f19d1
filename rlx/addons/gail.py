"""Generative adversarial imitation: Ho and Ermon (2016), arXiv:1606.03476.

A discriminator tells the dataset's steps from the policy's, and its belief replaces the env's
reward. With replay it learns from the buffer, as in Kostrikov et al. (2019), arXiv:1809.02925.
"""

import torch
from torch import Tensor
from torch.nn import functional

from rlx.addons import Addon, Data, Setup
from rlx.algorithms import Learner, Scalars, average
from rlx.batch import TimeStepBatch
from rlx.networks import Auto, Critic, observation_features
from rlx.normalization import RunningNormalizer
from rlx.ranges import NonNegative, Positive, Repeats, Widths
from rlx.spec import Unbounded


class GAIL(Addon):
    learns_from = ("rollouts", "replay")
    needs_dataset = True

    def __init__(
        self, setup: Setup, lr: Positive, hidden: Widths, passes: Repeats, noise: NonNegative
    ) -> None:
        super().__init__(setup)
        self.passes, self.noise = passes, noise
        self.statistics = RunningNormalizer(setup.normalizer.spec, rewards=False)
        self.inputs = observation_features(Auto(image_features=64), setup.observation)
        self.size = self.inputs.size + setup.actions.feature_size
        self.discriminator = Critic(Auto(hidden, "tanh"), Unbounded(self.size))
        self.learn = Learner(setup.name, self.discriminator_loss, self.parameters(), lr)

    def update(self, data: Data, step: int) -> Scalars:
        self.statistics.observe(steps := data.rollout().to("cpu"))
        size, rows = self.setup.batch_size, []
        for _ in range(-(-self.passes * steps.reward.numel() // size)):
            noise = self.noise * self.normal(2, size, self.size)
            rows.append(self.learn(data.demonstrations(), data.sample(), noise))
        return average(rows)

    def batch(self, batch: TimeStepBatch) -> TimeStepBatch:
        """Equation 18: -log D, where D is the chance that a step is the policy's."""
        batch.reward.copy_(functional.softplus(self.discriminator(self.pairs(batch))))
        return batch

    def pairs(self, steps: TimeStepBatch) -> Tensor:
        """Each step's observation and action, as one vector."""
        actions, seen = self.policy.actions, self.inputs(self.statistics(steps.observation))
        return torch.cat([seen, actions.features(actions.encode(steps.action))], -1)

    def discriminator_loss(
        self, shown: TimeStepBatch, own: TimeStepBatch, noise: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 17, negated. Without noise, a few demonstrations would be learnt by heart."""
        of_shown, of_own = self.discriminator(
            torch.stack([self.pairs(shown), self.pairs(own)]) + noise
        )
        loss = functional.softplus(-of_shown).mean() + functional.softplus(of_own).mean()
        accuracy = torch.cat([of_shown > 0, of_own < 0]).float().mean()
        return loss, {f"train/{self.setup.name}_accuracy": accuracy}
