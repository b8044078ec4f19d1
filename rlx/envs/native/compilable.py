"""What an env in torch declares, so that its step is compiled into one graph with the policy's."""

from abc import ABC, abstractmethod
from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv
from torch import Tensor

Outcome = tuple[Any, Tensor, Tensor, Tensor, dict[str, Any]]


class CompilableEnv(VectorEnv[Any, Any, Any], ABC):
    """Its step comes in two halves, since a compiled graph cannot hold a random generator.

    Write `draw` and `step_with`, and leave `step` as it is.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    @abstractmethod
    def draw(self) -> Any:
        """The tensors of random numbers that one step may need. It is not compiled."""

    @abstractmethod
    def step_with(self, actions: Tensor, drawn: Any) -> Outcome:
        """Gymnasium's `step`. It must keep its state in tensors, and never read their values."""

    def step(self, actions: Tensor) -> Outcome:
        return self.step_with(actions, self.draw())
