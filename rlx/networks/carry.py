"""What a policy keeps from one step to the next: a memory, a queue of actions, a plan."""

import torch
from torch import Tensor, nn

Carry = dict[str, Tensor]
"""Each tensor has a row for each env, and keeps its shape and dtype from step to step."""


class EnvCarries(nn.Module):
    """The carry of a run's training envs. It is in buffers, so it moves and is saved with them."""

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def add(self, initial: Carry) -> None:
        for name, value in initial.items():
            self.names.append(name)
            self.register_buffer(f"initial_{name}", value.detach().clone(), persistent=False)
            self.register_buffer(f"now_{name}", value.detach().clone())

    def now(self) -> Carry:
        return {name: self.get_buffer(f"now_{name}").clone() for name in self.names}

    def keep(self, carry: Carry) -> None:
        for name, value in carry.items():
            self.get_buffer(f"now_{name}").copy_(value)

    def put_back(self, earlier: Carry, rows: Tensor) -> None:
        for name, value in earlier.items():
            now = self.get_buffer(f"now_{name}")
            now.copy_(torch.where(rows.view(-1, *[1] * (now.ndim - 1)), value, now))

    def forget(self, first: Tensor) -> None:
        self.put_back({name: self.get_buffer(f"initial_{name}") for name in self.names}, first)
