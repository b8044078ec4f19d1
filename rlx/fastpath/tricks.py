"""Which speed tricks a run may use, which it has used, and which have failed."""

from typing import Literal

from rlx.util.progress import log, notice

Trick = Literal[
    "compiled_rollout",
    "cpu_replay",
    "cuda_graph",
    "matmul",
    "numpy_policy",
    "quick_compile",
]
ROUND_DIFFERENTLY = {"compiled_rollout", "matmul", "numpy_policy", "quick_compile"}


class Tricks:
    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self.used: set[str] = set()
        self._failed: set[str] = set()

    def allows(self, trick: Trick) -> bool:
        return self._enabled and trick not in self._failed

    def give_up(self, trick: Trick, error: BaseException, hint: str = "") -> None:
        """The run goes on without `trick`, and says so once."""
        if trick not in self._failed:
            self._failed.add(trick)
            log.info("The fast path %s failed:", trick, exc_info=error)
            lost = f"The fast path {trick} does not work here, so the run goes without it"
            notice(f"{lost} (see run.log). {hint}".strip())

    @property
    def lost_midway(self) -> bool:
        """Whether a trick failed after it had shaped the run's numbers."""
        return bool(self.used & self._failed & ROUND_DIFFERENTLY)

    def state_dict(self) -> dict[str, list[str]]:
        return {"used": sorted(self.used), "failed": sorted(self._failed)}

    def load_state_dict(self, state: dict[str, list[str]]) -> None:
        """A trick that failed before stays off, so that the resume rounds as the run did."""
        self.used.update(state["used"])
        self._failed.update(state["failed"])
