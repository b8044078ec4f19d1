"""Loss, gradient, clipping, Adam and target update as one function, which compiles whole."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlx.device import Device
from rlx.errors import RunError
from rlx.progress import log, notice

Loss = Callable[..., tuple[Tensor, dict[str, Tensor]]]
BETA1, BETA2 = 0.9, 0.999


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
        self.steps = 0
        self.debug = self.autocast = False
        self._compiled: Callable[..., dict[str, Tensor]] | None = None
        self._allocate(lr)

    def prepare(self, device: Device, debug: bool) -> None:
        """Called before the first step, after the weights have moved to the device."""
        self._allocate(float(self.lr))
        self.debug, self.autocast = debug, device.precision == "bfloat16"
        self._compiled = None
        if device.compile:
            # All learners share this code, and must not share its limit on compilations.
            options: Any = {"fullgraph": True, "dynamic": False, "isolate_recompiles": True}
            self._compiled = torch.compile(self._step, **options)

    def set_lr(self, lr: float) -> None:
        self.lr.fill_(lr)

    def forward(self, *inputs: Any) -> dict[str, Tensor]:
        self.steps += 1
        if self._compiled is not None:
            return self._compiled_step(inputs)
        scalars = self._step(*inputs)
        if self.debug:
            for name in (f"loss/{self.name}", f"grad_norm/{self.name}"):
                if not scalars[name].isfinite():
                    raise NonFiniteLoss(name, float(scalars[name]), inputs)
        return scalars

    def get_extra_state(self) -> dict[str, Any]:
        return {"steps": self.steps, "tensors": self._state()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        torch._foreach_copy_(self._state(), state["tensors"])

    def _allocate(self, lr: float) -> None:
        # Tensors, because a Python number that changes would compile the graph again.
        self.lr = self.weights[0].new_tensor(lr)
        self.count = self.weights[0].new_zeros(())
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]

    def _state(self) -> list[Tensor]:
        return [self.lr, self.count, *self.means, *self.squares]

    def _compiled_step(self, inputs: tuple[Any, ...]) -> dict[str, Tensor]:
        assert self._compiled is not None
        config = torch._dynamo.config
        before, config.trace_autograd_ops = config.trace_autograd_ops, True
        try:
            return self._compiled(*inputs)
        except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit):
            # The graph compiles whole before any of it runs, so nothing has changed yet.
            notice(f"The {self.name} update cannot be compiled, so it runs eagerly (see run.log).")
            log.info("The compiler's reason:", exc_info=True)
            self._compiled = None
        finally:
            config.trace_autograd_ops = before
        return self._step(*inputs)

    def _step(self, *inputs: Any) -> dict[str, Tensor]:
        if self.autocast:
            with torch.autocast(self.lr.device.type, torch.bfloat16):
                loss, scalars = self.loss(*inputs)
        else:
            loss, scalars = self.loss(*inputs)
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        with torch.no_grad():
            norm = torch.stack(torch._foreach_norm(gradients)).norm()
            if self.max_grad_norm is not None:
                scale = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1.0)
                gradients = torch._foreach_mul(gradients, scale)
            self._adam(gradients)
            if self.followers:
                torch._foreach_lerp_(self.followers, self.leaders, self.tau)
        logged = {name: value.detach() for name, value in scalars.items()}
        return {f"loss/{self.name}": loss.detach(), f"grad_norm/{self.name}": norm, **logged}

    def _adam(self, gradients: Sequence[Tensor]) -> None:
        """Kingma and Ba (2015), algorithm 1. torch.optim.Adam would break the graph."""
        self.count += 1
        root = (1 - BETA2**self.count).sqrt()
        torch._foreach_lerp_(self.means, list(gradients), 1 - BETA1)
        torch._foreach_mul_(self.squares, BETA2)
        torch._foreach_addcmul_(self.squares, list(gradients), list(gradients), 1 - BETA2)
        spreads = torch._foreach_sqrt(self.squares)
        torch._foreach_div_(spreads, root)
        torch._foreach_add_(spreads, self.eps)
        moves = torch._foreach_div(self.means, spreads)
        torch._foreach_mul_(moves, self.lr / (1 - BETA1**self.count))
        torch._foreach_sub_(self.weights, moves)
