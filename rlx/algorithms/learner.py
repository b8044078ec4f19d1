"""Loss, gradient, clipping, Adam and target update as one function, which compiles whole."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlx.device import Device
from rlx.errors import RunError
from rlx.progress import notice

Loss = Callable[..., tuple[Tensor, dict[str, Tensor]]]
BETA1, BETA2 = 0.9, 0.999
FLUSH_EVERY, FLUSH_BELOW = 100, 1e-30


class NonFiniteLoss(RunError):
    def __init__(self, name: str, value: float, inputs: tuple[Any, ...] | None = None) -> None:
        super().__init__(f"{name} is {value}")
        self.inputs = inputs


class Learner(nn.Module):
    """Calling it takes one gradient step on `loss(*inputs)`.

    `loss` gives a scalar and a dict of scalars to log. To compile, it must take its noise as an
    input and never read a tensor's value in Python. Each (target, source) pair in `targets` moves
    by `tau` after the step.
    """

    def __init__(
        self,
        name: str,
        loss: Loss,
        parameters: Iterable[Tensor],
        lr: float,
        *,
        eps: float = 1e-8,
        max_grad_norm: float | None = None,
        targets: Sequence[tuple[nn.Module, nn.Module]] = (),
        tau: float = 0.0,
    ) -> None:
        super().__init__()
        self.name, self.loss, self.eps = name, loss, eps
        self.max_grad_norm, self.tau = max_grad_norm, tau
        # Plain lists, since the modules that own these tensors save them.
        self.weights = list(dict.fromkeys(parameters))
        self.followers: list[Tensor] = [
            weight for target, _ in targets for weight in target.parameters()
        ]
        self.leaders: list[Tensor] = [
            weight for _, source in targets for weight in source.parameters()
        ]
        self.lr, self.steps = lr, 0
        self.debug = self.autocast = False
        self._compiled: Callable[..., dict[str, Tensor] | None] | None = None
        self._allocate()

    def prepare(self, device: Device, debug: bool) -> None:
        """Called before the first step, after the weights have moved to the device."""
        self._allocate()
        self.debug, self.autocast = debug, device.precision == "bfloat16"
        self._compiled = None
        if device.compile:
            from rlx.algorithms.compiling import CompiledStep  # the compiler is slow to import

            state = [self.step_size, self.least_spread, self.means, self.squares]
            self._compiled = CompiledStep(self._step, state)

    def set_lr(self, lr: float) -> None:
        self.lr = float(lr)

    def forward(self, *inputs: Any) -> dict[str, Tensor]:
        vars(self)["steps"] += 1  # a module's own assignment is slow
        if self.steps % FLUSH_EVERY == 0:
            self._flush()
        root = math.sqrt(1 - BETA2**self.steps)
        self.step_size.fill_(self.lr * root / (1 - BETA1**self.steps))
        self.least_spread.fill_(self.eps * root)
        if self._compiled is not None:
            if (scalars := self._compiled(*inputs)) is not None:
                return scalars
            notice(f"The {self.name} update cannot be compiled, so it runs eagerly (see run.log).")
            self._compiled = None
        scalars = self._step(*inputs)
        if self.debug:
            for name in (f"loss/{self.name}", f"grad_norm/{self.name}"):
                if not scalars[name].isfinite():
                    raise NonFiniteLoss(name, float(scalars[name]), inputs)
        return scalars

    def get_extra_state(self) -> dict[str, Any]:
        return {"steps": self.steps, "lr": self.lr, "moments": self._moments()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.steps, self.lr = state["steps"], state["lr"]
        torch._foreach_copy_(self._moments(), state["moments"])

    def _allocate(self) -> None:
        # Tensors, because a Python number that changes would compile the graph again.
        self.step_size, self.least_spread = (self.weights[0].new_zeros(()) for _ in range(2))
        # One vector for all weights, since each tensor costs time in every step.
        self.means = self.weights[0].new_zeros(sum(weight.numel() for weight in self.weights))
        self.squares = torch.zeros_like(self.means)

    def _flush(self) -> None:
        """A dead unit's moments decay to denormal numbers, which Intel's processors crawl on."""
        for moment in (self.means, self.squares):
            moment.copy_(functional.hardshrink(moment, FLUSH_BELOW))

    def _step(self, *inputs: Any) -> dict[str, Tensor]:
        if self.autocast:
            with torch.autocast(self.step_size.device.type, torch.bfloat16):
                loss, scalars = self.loss(*inputs)
        else:
            loss, scalars = self.loss(*inputs)
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        with torch.no_grad():
            gradient = torch.cat([each.reshape(-1) for each in gradients])
            norm = torch.linalg.vector_norm(gradient)
            if self.max_grad_norm is not None:
                gradient *= (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
            for weight, move in zip(
                self.weights, self._by_weight(self._adam(gradient)), strict=True
            ):
                weight.sub_(move)
            if self.followers:
                torch._foreach_lerp_(self.followers, self.leaders, self.tau)
        logged = {name: value.detach() for name, value in scalars.items()}
        return {f"loss/{self.name}": loss.detach(), f"grad_norm/{self.name}": norm, **logged}

    def _adam(self, gradient: Tensor) -> Tensor:
        """Kingma and Ba (2015), algorithm 1, with the bias corrections folded into two numbers."""
        self.means.lerp_(gradient, 1 - BETA1)
        self.squares.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
        spread = self.squares.sqrt().add_(self.least_spread)
        return (self.means / spread).mul_(self.step_size)

    def _by_weight(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([weight.numel() for weight in self.weights])
        return [part.view(weight.shape) for part, weight in zip(parts, self.weights, strict=True)]

    def _moments(self) -> list[Tensor]:
        return [*self._by_weight(self.means), *self._by_weight(self.squares)]
