"""The backend for `torch.compile`. torch still traces the step, and guards what it relied on."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rlx.fastpath.quick import building
from rlx.fastpath.quick.program import Program
from rlx.fastpath.quick.tape import NotRepeatable, Tape
from rlx.fastpath.tricks import Tricks

if TYPE_CHECKING:
    from rlx.fastpath.cpu_replay import Replay


class Quick:
    def __init__(self, tricks: Tricks) -> None:
        self._tricks = tricks
        self._latest: Program | None = None
        self._repeated_outputs: list[Tensor] = []
        building.matmul(building.takes_threads())

    def compile(self, graph: Any, inputs: Sequence[Any]) -> Callable[..., list[Tensor]]:
        try:
            program = Program(Tape(graph, inputs))
        except Exception as error:
            # A step that is refused from the start is so in each resume, and the others may go on.
            if self._latest is not None or not isinstance(error, NotRepeatable):
                self._tricks.give_up("quick_compile", error)
            raise
        self._tricks.used.add("quick_compile")

        def run(*inputs: Tensor) -> list[Tensor]:
            program.point_at(inputs)
            program.run()
            outputs = program.results()
            # A loss that changes something in Python fails its guards, and gets new code each time.
            self._repeated_outputs = outputs if program is self._latest else []
            self._latest = program
            return outputs

        return run

    def replay_of(self, scalars: dict[str, Tensor]) -> "Replay | None":
        """The step that has just given `scalars`, if they are the program's outputs alone."""
        program: Any = self._latest
        places = {output.data_ptr(): n for n, output in enumerate(self._repeated_outputs)}
        if places.keys() != {value.data_ptr() for value in scalars.values()}:
            return None  # torch may do more than to hand the outputs on
        if any(value.ndim for value in scalars.values()):
            return None
        try:
            from rlx.fastpath.cpu_replay import Replay
        except ImportError:  # an older torch
            return None
        return Replay(
            program, {name: program.outputs[places[x.data_ptr()]] for name, x in scalars.items()}
        )
