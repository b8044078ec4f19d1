"""Loss, gradient, clipping, optimiser and target update as one function, which compiles whole."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlx.batch import TimeStepBatch
from rlx.device import Device
from rlx.errors import ConfigError, RunError
from rlx.fastpath.tricks import Tricks
from rlx.learner.compiled import CompiledStep
from rlx.learner.descent import Descent
from rlx.learner.optimizers import Adam, Optimizer
from rlx.learner.scalars import Scalars
from rlx.learner.schedules import Schedules
from rlx.networks.given import Modes
from rlx.util.progress import notice

Loss = Callable[..., tuple[Tensor, dict[str, Tensor]]]
Named = dict[str, Tensor]
Average = Callable[[Sequence[Tensor], Named], tuple[Sequence[Tensor], Named]]
"""Takes gradients and scalars, and gives their means over the run's processes."""


class Term(NamedTuple):
    """What an add-on adds to a learner's loss."""

    name: str
    loss: Callable[[Any], Tensor]
    before_step: Callable[[], Any]  # outside the compiled step; it gives what `loss` takes
    weights: Sequence[Tensor] = ()  # its own, which the learner then trains too


class NonFiniteLoss(RunError):
    def __init__(self, name: str, value: float, inputs: tuple[Any, ...] | None = None) -> None:
        super().__init__(f"{name} is {value}")
        self.inputs = inputs


class Learner(nn.Module):
    """Calling it takes one gradient step on `loss(*inputs)`.

    `loss` gives a scalar and a dict of scalars to log. To compile, it must take its noise as an
    input and never read a tensor's value in Python. Each (target, source) pair in `targets` moves
    by `tau` after the step, and takes the source's statistics. A `tau` that is a tensor may be
    changed in place. Frozen parameters never move. `eps` is the optimiser's, unless
    `optimizer.eps` is set.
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
        tau: float | Tensor = 0.0,
    ) -> None:
        super().__init__()
        self.name, self.loss, self.eps = name, loss, eps
        self.tau: Any = nn.Buffer(tau, persistent=False) if isinstance(tau, Tensor) else tau
        self.descent = Descent(dict.fromkeys(parameters), Adam(eps=eps))
        self.max_grad_norm = max_grad_norm
        # Plain lists, since the modules that own these tensors save them.
        self.followers: list[Tensor] = [
            weight for target, _ in targets for weight in target.parameters()
        ]
        self.leaders: list[Tensor] = [
            weight for _, source in targets for weight in source.parameters()
        ]
        self._statistics = [each for pair in targets for each in _saved_buffers(*pair)]
        self._modes: list[Modes] = []
        self._average: Average | None = None
        self.lr, self.steps = lr, 0
        self.debug = self.autocast = False
        self._compiled: CompiledStep | None = None
        self._schedules: Schedules | None = None
        self._terms: list[Term] = []
        self._terms_take_inputs = False  # new ones at each step, which a replay would not see

    def prepare(
        self,
        device: Device,
        debug: bool,
        optimizer: Optimizer | None = None,
        tricks: Tricks | None = None,
        schedules: Schedules | None = None,
        average: Average | None = None,
    ) -> None:
        """Called before the first step, after the weights have moved to the device."""
        own: Any = copy.deepcopy(optimizer or self.descent.optimizer)
        if getattr(own, "eps", 0) is None:
            own.eps = self.eps
        self.descent = Descent(self.descent.weights, own)
        self.debug, self.autocast = debug, device.precision == "bfloat16"
        self._compiled, self._schedules, self._average = None, schedules or None, average
        if device.compile in (True, "quick"):
            tricks, quick = tricks or Tricks(device.fastpath), device.compile == "quick"
            state = self.descent.state()
            self._compiled = CompiledStep(self._step, self.descent.device, state, tricks, quick)

    def switch_modes(self, encoders: Iterable[Modes]) -> None:
        """Those whose weights it trains will be in train mode for its steps alone."""
        own = set(self.descent.weights)
        self._modes += [modes for modes in encoders if own.intersection(modes.weights)]
        for modes in self._modes:
            modes.learning(False)

    def add_term(self, term: Term) -> None:
        """One with weights must come before `prepare`."""
        if all(term.name != other.name for other in self._terms):
            self._terms.append(term)
            if term.weights:
                weights = [*self.descent.weights, *term.weights]
                self.descent = Descent(weights, self.descent.optimizer)

    def leave_out(self, weights: Iterable[Tensor]) -> None:
        """Another learner trains these. It must come before `prepare`."""
        others = set(weights)
        own = [weight for weight in self.descent.weights if weight not in others]
        self.descent = Descent(own, self.descent.optimizer)

    def set_lr(self, lr: float) -> None:
        self.lr = float(lr)

    def forward(self, *inputs: Any) -> dict[str, Tensor]:
        inputs += self._begin_step()
        if self._schedules is None and not self._modes:
            return self._compiled_or_eager(inputs)
        with ExitStack() as stack:
            if self._schedules is not None:
                stack.enter_context(self._schedules.as_tensors())
            for modes in self._modes:
                modes.learning(True)
                stack.callback(modes.learning, False)
            return self._compiled_or_eager(inputs)

    def _compiled_or_eager(self, inputs: tuple[Any, ...]) -> dict[str, Tensor]:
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

    def repeat(self, *inputs: Any, over: Tensor | TimeStepBatch, parts: int) -> list[Scalars]:
        """Cuts `over` into equal parts, and takes a step on `loss(*inputs, part)` for each.

        Nothing else runs in between, so a compiled step need not check its guards every time.
        """
        if parts < 1 or len(over) % parts:
            raise RunError(f"{len(over)} rows cannot be cut into {parts} equal parts.")
        if parts == 1:
            return [self(*inputs, over)]
        size = len(over) // parts
        spans = [slice(start, start + size) for start in range(0, len(over), size)]
        rows: list[Scalars] = []
        # A replay writes the later parts over this one, which must then be a copy.
        may_replay = self._compiled is not None and self.descent.device.type == "cpu"
        for span in spans:
            part = over[np.r_[span] if may_replay else span]
            rows.append(scalars := self(*inputs, part))
            left = spans[len(rows) :]
            is_alike = left and not self._terms_take_inputs
            if is_alike and self._compiled and (replay := self._compiled.replay_of(scalars)):
                return [*rows, *replay.on_each(left, over, part, before_each=self._begin_step)]
        return rows

    def get_extra_state(self) -> dict[str, Any]:
        return {"steps": self.steps, "lr": self.lr, "moments": self.descent.moments()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.steps, self.lr = state["steps"], state["lr"]
        for moment, saved in zip(self.descent.moments(), state["moments"], strict=True):
            moment.copy_(saved)

    def _begin_step(self) -> tuple[Any, ...]:
        """Gives each term's input."""
        vars(self)["steps"] += 1  # a module's own assignment is slow
        self.descent.prepare(self.steps, self.lr)
        if not self._terms:
            return ()
        inputs = tuple(term.before_step() for term in self._terms)
        self._terms_take_inputs = any(each is not None for each in inputs)
        return inputs

    def _whole_loss(self, *inputs: Any) -> tuple[Tensor, dict[str, Tensor]]:
        own = len(inputs) - len(self._terms)
        loss, scalars = self.loss(*inputs[:own])
        for term, given in zip(self._terms, inputs[own:], strict=True):
            value, name = term.loss(given), f"loss/{term.name}"
            if not isinstance(value, Tensor) or value.ndim:
                raise ConfigError(
                    f"The loss of {term.name} must be a tensor of one number, such as a mean."
                )
            if name in (*scalars, f"loss/{self.name}"):
                raise ConfigError(f"The algorithm logs {name} too. Give the add-on another name.")
            loss, scalars = loss + value, {**scalars, name: value}
        return loss, scalars

    def _step(self, *inputs: Any) -> dict[str, Tensor]:
        if self.autocast:
            with torch.autocast(self.descent.device.type, torch.bfloat16):
                loss, scalars = self._whole_loss(*inputs)
        else:
            loss, scalars = self._whole_loss(*inputs)
        gradients: Sequence[Tensor]
        gradients = torch.autograd.grad(loss, self.descent.weights, materialize_grads=True)
        logged = {k: x.detach() for k, x in {f"loss/{self.name}": loss, **scalars}.items()}
        if self._average is not None:
            gradients, logged = self._average(gradients, logged)
        with torch.no_grad():
            norm = self.descent.descend(gradients, self.max_grad_norm)
            if self.followers:
                tau = self.tau
                each = [tau] * len(self.followers) if isinstance(tau, Tensor) else tau
                torch._foreach_lerp_(self.followers, self.leaders, each)
            for target, source, name in self._statistics:
                getattr(target, name).copy_(getattr(source, name))
        own = f"loss/{self.name}"
        return {own: logged[own], f"grad_norm/{self.name}": norm, **logged}


def _saved_buffers(target: nn.Module, source: nn.Module) -> list[tuple[nn.Module, nn.Module, str]]:
    """By owner and name, since moving a module to a device replaces its buffers."""
    places = (name.rpartition(".") for name, _ in target.named_buffers())
    saved = target.state_dict().keys() & source.state_dict().keys()
    return [
        (target.get_submodule(owner), source.get_submodule(owner), name)
        for owner, dot, name in places
        if owner + dot + name in saved
    ]
