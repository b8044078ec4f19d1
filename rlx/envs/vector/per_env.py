"""Single Gymnasium envs as a vector env."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from rlx.envs.info import InfoTotals, KeptInfo
from rlx.envs.options import EnvOption
from rlx.envs.tasks.variants import Stage
from rlx.envs.vector.board import Row
from rlx.envs.vector.group import EnvGroup
from rlx.envs.vector.groups import Groups
from rlx.envs.vector.protocol import Act, Checks, Finished, Restored, Steps
from rlx.spec import Spec
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.tree import Leaves, Path


class PerEnvVector:
    """`observation` is the spec of one frame inside rlx, and `action` the env's own.

    The run's step count, which schedules follow, grows by `stride` at each step.
    """

    def __init__(
        self,
        stage: Stage,
        observation: Spec,
        action: Spec,
        option: EnvOption,
        kept: KeptInfo,
        seed: int,
        imports: Sequence[str],
        run_step: int,
        stride: int,
    ) -> None:
        self.size, self._option, self._actions = option.num_envs, option, tensor_leaves(action)
        self._kept, self.totals = kept, InfoTotals(kept, self.size)
        self._checks = Checks(tensor_leaves(observation))
        layout = self.size, _rows(observation), _rows(action), kept.size
        self._groups = Groups(EnvGroup, layout, stage, option, kept, seed, imports)
        self._board, self._run_step, self._stride = self._groups.board, run_step, stride

    def start(self, envs: list[int] | None = None) -> Leaves:
        chosen = list(range(self.size)) if envs is None else envs
        self._board.run_step[0] = self._run_step
        self._groups.call("start", chosen)
        self.totals.forget(chosen)
        return self._checks.observations({p: x[chosen] for p, x in self._board.observation.items()})

    def step(self, act: Act) -> Steps:
        board, (action, more) = self._board, act(None)
        for path, leaf in self._actions.items():
            board.actions[path][:] = leaf.recast(action[path])
        board.run_step[0] = self._run_step = self._run_step + self._stride
        self._groups.call("step")
        reward = self._checks.rewards(board.reward)
        final, episodes = None, []
        summaries: Iterable[dict[str, float]] = repeat({})
        if self._kept.size:
            more |= self._kept.columns(board.info)
            self.totals.turn_to(board.member)
            summaries = self.totals.add(board.info, board.length > 0)
        if np.count_nonzero(ended := board.terminated | board.truncated):
            final = self._checks.observations({p: x[ended] for p, x in board.final.items()})
            whole = board.length > 0
            scores, lengths = board.score[whole].tolist(), board.length[whole].tolist()
            episodes = list(map(Finished, scores, lengths, summaries, board.member[whole].tolist()))
        return Steps(
            action,
            np.sign(reward) if self._option.clip_rewards else reward,
            board.terminated,
            board.truncated,
            self._checks.observations(board.observation),
            final,
            more,
            episodes,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"players": self._groups.collect("state_dict"), "info": self.totals.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> Restored:
        if state["info"] is not None:
            self.totals.load_state_dict(state["info"])
        return self._groups.restore(state["players"])

    def close(self) -> None:
        self._groups.close()


def _rows(spec: Spec) -> dict[Path, Row]:
    return {path: (tuple(x.shape), x.numpy_dtype) for path, x in tensor_leaves(spec).items()}
