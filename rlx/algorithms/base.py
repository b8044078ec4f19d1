"""What the loop asks of an algorithm, and what it gives one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlx.batch import TimeStepBatch
from rlx.device import sent
from rlx.fastpath.numpy_policy import NumpyPolicy, translated
from rlx.fastpath.tricks import Tricks
from rlx.learner.scalars import Scalars
from rlx.networks import ActionMap, Network, Policy, RandomShift, Teacher
from rlx.networks.actions import ActionKind
from rlx.networks.carry import EnvCarries
from rlx.normalization import Normalizer
from rlx.normalization.normalizer import defines
from rlx.spec import Spec
from rlx.spec.env_spec import has_images, tensor_leaves


@dataclass(frozen=True)
class Setup:
    """The parts that an algorithm is built from."""

    observation: Spec  # as the policy sees it: frames stacked, excluded leaves gone
    actions: ActionMap
    network: Network
    normalizer: Normalizer
    rng: np.random.Generator
    num_envs: int
    batch_size: int
    prioritized: bool = False  # whether batches carry weights, and want their TD errors back
    pretrained: bool = False  # whether the policy will be loaded, so that warm-up acts with it
    online: bool = False  # whether the run acts in envs
    tricks: Tricks = field(default_factory=Tricks)
    stack: int = 1  # of frames; above 1 they are each leaf's first axis
    privileged: Spec | None = None  # `observation` and the leaves of `spec.privileged`, if any
    teacher: Teacher | None = None  # while the run trains
    run_envs: int | None = None  # what the run's `steps` count, if that is not `num_envs`

    @property
    def critic_observation(self) -> Spec:
        """All that batches hold."""
        return self.observation if self.privileged is None else self.privileged

    @property
    def observation_size(self) -> int:
        """The numbers in one observation."""
        return sum(leaf.shape.numel() for leaf in tensor_leaves(self.observation).values())

    @property
    def has_images(self) -> bool:
        return has_images(self.observation)

    @property
    def normalizer_moves(self) -> bool:
        """Whether its statistics change between acting and the update."""
        return defines(type(self.normalizer), "observe")


@dataclass(frozen=True)
class Cadence:
    """`update` is called once for every `every` steps, from step `start` on."""

    every: int = 1
    start: int = 0
    gradient_steps: int = 1  # in each call; it decides whether compiling pays

    def calls(self, before: int, after: int) -> int:
        """How many calls fall due as the step count goes from `before` to `after`."""
        return max(after // self.every - max(before, self.start - 1) // self.every, 0)


class Data(Protocol):
    """Raw steps, on the run's device."""

    def sample(self, count: int = 1) -> TimeStepBatch:
        """A batch, as the `batch` group draws it, or `count` of them joined."""

    def rollout(self) -> TimeStepBatch:
        """The steps since the last update, with shape (T, num_envs)."""

    def prioritize(self, batch: TimeStepBatch, scalars: Scalars) -> Scalars:
        """Takes the TD errors that `td_loss` put into `scalars`, and gives the rest."""


class Algorithm(nn.Module, ABC):
    """A checkpoint holds its `state_dict`: submodules, buffers, learners and `rng`."""

    learns_from: ClassVar[Literal["rollouts", "replay", "dataset"]]
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    takes_sequences: ClassVar[bool] = False
    trains_memory: ClassVar[bool] = False  # online; offline, `takes_sequences` says so
    takes_masks: ClassVar[bool] = False
    takes_priorities: ClassVar[bool] = False
    goes_online: ClassVar[bool] = False  # from a dataset, given batch.offline_share
    takes_next_actions: ClassVar[bool] = False  # as extras["next_action"], from a dataset
    takes_privileged: ClassVar[bool] = False  # its critics are made from `critic_observation`
    needs_rewards: ClassVar[bool] = True
    needs_teacher: ClassVar[bool] = False

    policy: Policy
    cadence = Cadence()
    held_out = 0.0  # the share of a dataset's episodes that `validate` gets and `update` does not
    takes_chunks_of = 0  # so many actions from each step on, as extras["chunk"], from a dataset

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.observation, self.rng = setup.critic_observation, setup.rng
        self._num_envs, self._tricks, self._teacher = setup.num_envs, setup.tricks, setup.teacher
        self._run_envs, self.carry = setup.run_envs or setup.num_envs, EnvCarries()

    @classmethod
    def keeps_own_memory(cls) -> bool:
        """One with a `forget` of its own does, and `carry` stays empty."""
        return cls.forget is not Algorithm.forget

    @classmethod
    def takes_memory(cls, online: bool) -> bool:
        return (cls.trains_memory or cls.keeps_own_memory()) if online else cls.takes_sequences

    @property
    def trained_policy(self) -> Policy:
        """The one that takes gradients, where `policy` acts by an `averaged_copy` of its actor."""
        return self.policy

    @property
    def changes_images(self) -> bool:
        """If not, its batches may hold a frozen model's features in their place."""
        return any(isinstance(each, RandomShift) and each.moves for each in vars(self).values())

    def act(self, observation: Any, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        """Exploring actions of the policy's, (num_envs, size), and extras to store with them."""
        return self.step_policy(observation, self.rng), {}

    def step_policy(self, observation: Any, rng: np.random.Generator | None = None) -> Tensor:
        """`policy.step`, with the carry of the training envs."""
        action, carry = self.policy.step(observation, self.carry.now(), rng)
        self.carry.keep(carry)
        return action

    def ask_teacher(self, observation: Any) -> Tensor:
        """Its actions for the training envs. Call it once at every step."""
        assert self._teacher is not None
        action, carry = self._teacher.step(observation, self.carry.now())
        self.carry.keep(carry)
        return action

    def rollout_began(self, step: int) -> int:
        """The run's step at the start of the rollout that ends at `step`."""
        return step - self.cadence.every * self._run_envs // self._num_envs

    def forget(self, first: Tensor) -> None:
        """For a policy with a carry. It comes before `act`, and marks the envs that begin anew."""
        self.carry.forget(first)

    def draw(self, observation: Any) -> tuple[Tensor, Tensor]:
        """A sample of `self.policy(observation)` and its log-probability, quickly."""
        if torch.compiler.is_dynamo_compiling() or self._in_numpy is None:
            distribution = self.policy(observation)
            action = distribution.sample(self.rng)
            return action, distribution.log_prob(action)
        drawn, log_prob = self._in_numpy.draw(observation, self.rng)
        return torch.from_numpy(drawn), torch.from_numpy(log_prob)

    @cached_property
    def _in_numpy(self) -> NumpyPolicy | None:
        return translated(self.policy, self._num_envs, self._tricks)

    def weights_changed(self) -> None:
        """The run calls it after each update, so that `draw` takes the new ones."""
        vars(self).pop("_in_numpy", None)

    @abstractmethod
    def update(self, data: Data, step: int) -> Scalars:
        """Learns. Every scalar that it returns is logged, as a mean since the last row."""

    def validate(self, batch: TimeStepBatch) -> Scalars:
        """Scores a batch of held-out steps."""
        return {}

    def normal(self, *shape: int) -> Tensor:
        """Standard normal noise from the algorithm's own stream, on its device."""
        return self.tensor(self.rng.standard_normal(shape, dtype=np.float32))

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """`array` on the algorithm's device, without waiting for that."""
        return sent(torch.from_numpy(array), self.policy.actions.device)

    def get_extra_state(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
