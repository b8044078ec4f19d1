"""A user's own encoders. rlx keeps their weights, and puts them in the mode that a call needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from rlx.errors import ConfigError
from rlx.networks.encoders import KEPT_AS_GIVEN, Encoder, Network
from rlx.spec import Spec
from rlx.spec.env_spec import tensor_leaves

# Encoders may share a backbone, which the first of them leaves in eval mode.
_FIRST_MODE = WeakKeyDictionary[nn.Module, bool]()


class GivenNetwork(Network):
    """Goes before a user's option of the `network` group, whose encoders may be pretrained."""

    def encoder(self, observation: Spec, *arguments: Any, **named: Any) -> Encoder:
        encoder = super().encoder(observation, *arguments, **named)
        if lazy := [type(m).__name__ for m in encoder.modules() if _is_lazy(m)]:
            raise ConfigError(
                f"The encoder's {lazy[0]} has no weights yet. Give the layer its size, or call the "
                "encoder on an example before returning it."
            )
        if encoder not in KEPT_AS_GIVEN and not encoder.recurrent:
            rows = OneBatchAxis(observation)
            encoder.register_forward_pre_hook(rows.flatten)
            encoder.register_forward_hook(rows.unflatten)
        KEPT_AS_GIVEN.update(encoder.modules())
        return encoder


class OneBatchAxis:
    """Rollouts and sequences have two batch axes. Convolutions and batch norms take only one."""

    def __init__(self, observation: Spec) -> None:
        self._path, leaf = next(iter(tensor_leaves(observation).items()))
        self._rank = len(leaf.shape)
        self._batch: tuple[int, ...] = ()

    def flatten(self, _: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        leaf = inputs[0][self._path] if self._path else inputs[0]
        axes = leaf.ndim - self._rank
        self._batch = tuple(leaf.shape[:axes]) if axes > 1 else ()
        return tuple(x if x is None or axes < 2 else x.flatten(0, axes - 1) for x in inputs)

    def unflatten(self, _: nn.Module, inputs: Any, features: Tensor) -> Tensor:
        return features.unflatten(0, self._batch) if self._batch else features


class Modes:
    """Keeps an encoder in eval mode, except while a loss that trains it takes its gradient.

    So dropout and batch statistics stay out of acting, targets and scores. A part that came in
    eval mode, or with all of its weights frozen, never leaves eval mode.
    """

    def __init__(self, encoder: Encoder) -> None:
        came_in_eval = [m for m in encoder.modules() if not _FIRST_MODE.setdefault(m, m.training)]
        encoder.train()  # a module's own `train` may keep some parts in eval mode
        frozen = {part for m in encoder.modules() if _is_frozen(m) for part in m.modules()}
        frozen.update(came_in_eval)
        self._parts = [(m, m.training and m not in frozen) for m in encoder.modules()]
        self.weights = [weight for weight in encoder.parameters() if weight.requires_grad]
        self._may_train = True  # until a learner takes over, as under a user's own optimiser
        self._set(False)
        encoder.register_forward_pre_hook(self._before_call)

    def learning(self, is_learning: bool) -> None:
        self._may_train = is_learning
        self._set(is_learning)

    def _before_call(self, *_: Any) -> None:
        self._set(self._may_train and torch.is_grad_enabled())

    def _set(self, training: bool) -> None:
        for module, may_train in self._parts:
            if module.training != (training and may_train):
                module.training = training and may_train


def modes_within(module: nn.Module) -> list[Modes]:
    """Takes over every encoder that rlx did not write, once even if several networks share it."""
    return [Modes(encoder) for encoder in dict.fromkeys(_outermost_encoders(module))]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Afterwards each part has its own mode again, which `module.train()` would not give."""
    before = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in before:
            part.training = training


def _outermost_encoders(module: nn.Module) -> Iterator[Encoder]:
    if isinstance(module, Encoder) and module.has_modes:
        yield module
        return
    for child in module.children():
        yield from _outermost_encoders(child)


def _is_frozen(module: nn.Module) -> bool:
    trained = [weight.requires_grad for weight in module.parameters()]
    return bool(trained) and not any(trained)


def _is_lazy(module: nn.Module) -> bool:
    return any(map(nn.parameter.is_lazy, module.parameters(recurse=False)))
