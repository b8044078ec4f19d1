"""Actors, target networks, and the policy that a run saves."""

import copy
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rlx.networks.actions import ActionMap
from rlx.networks.carry import Carry
from rlx.networks.encoders import Encoder
from rlx.normalization import Normalizer

MEMORY = "memory"
ModuleT = TypeVar("ModuleT", bound=nn.Module)


def frozen_copy(module: ModuleT) -> ModuleT:
    """A copy that takes no gradients: a target network."""
    target = copy.deepcopy(module).requires_grad_(False)
    vars(target)["copied_from"] = module  # not as an attribute, which would make it a submodule
    return target


def averaged_copy(module: ModuleT) -> ModuleT:
    """A copy that acts as the running average of `module`. `init_from` loads both from it."""
    average = copy.deepcopy(module).requires_grad_(False)
    vars(module)["copied_from"] = average
    return average


def refresh_copies(owner: nn.Module) -> None:
    """Makes every `frozen_copy` within `owner` equal to its source again."""
    for module in owner.modules():
        if (source := vars(module).get("copied_from")) is not None:
            module.load_state_dict(source.state_dict())


class Actor(nn.Module):
    """Maps a normalised observation to its head's distribution.

    Given `actions`, it keeps to the observation's action mask, if the run has one.
    """

    def __init__(self, encoder: Encoder, head: nn.Module, actions: ActionMap | None = None) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head
        self.masking: Any = actions if actions is not None and actions.mask_path else None

    def forward(self, observation: Any, *for_head: Any) -> Any:
        return self.distribution(self.encoder(observation), observation, *for_head)

    def distribution(self, features: Tensor, observation: Any, *for_head: Any) -> Any:
        distribution = self.head(features, *for_head)
        if self.masking is None:
            return distribution
        return distribution.masked(self.masking.legal(observation, features.ndim - 1))


class Policy(nn.Module):
    """All that acting needs. Calling it on raw observations gives the actor's distribution."""

    def __init__(self, normalizer: Normalizer, actor: Actor, actions: ActionMap) -> None:
        super().__init__()
        self.normalizer, self.actor, self.actions = normalizer, actor, actions

    def forward(self, observation: Any) -> Any:
        return self.actor(self.normalizer(observation))

    @property
    def has_memory(self) -> bool:
        """Whether calling it takes sequences, where other policies take single steps."""
        return self.actor.encoder.recurrent

    def initial_carry(self, rows: int) -> Carry:
        """At an episode's start, for so many envs, on the CPU."""
        return (
            {MEMORY: torch.zeros(rows, self.actor.encoder.memory_size)} if self.has_memory else {}
        )

    def step(
        self, observation: Any, carry: Carry, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Carry]:
        """The policy's actions (rows, size), and the next carry. Without `rng`, the likeliest.

        All acting goes through here, so a policy that keeps more between steps overrides this and
        `initial_carry`.
        """
        distribution, carry = self.distribution(observation, carry)
        return distribution.mode() if rng is None else distribution.sample(rng), carry

    def overruled(self, carry: Carry) -> Carry:
        """The carry to go on with if another acts in its place, as a student does for a teacher."""
        return carry

    def distribution(self, observation: Any, carry: Carry) -> tuple[Any, Carry]:
        """What `step` chooses from, and the carry with the encoder's next memory."""
        if not self.has_memory:
            return self(observation), carry
        observation = self.normalizer(observation)
        features, memory = self.actor.encoder.step(observation, carry[MEMORY])
        return self.actor.distribution(features, observation), carry | {MEMORY: memory}
