"""A run's evaluations, and the best policy among them."""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlx.networks import Policy
from rlx.progress import notice
from rlx.run.agent import Agent
from rlx.run.evaluation import RandomPlayer, evaluate
from rlx.run.parts import EvalSettings
from rlx.run.task import Task
from rlx.run.video import rendered
from rlx.spec import to_space
from rlx.spec.plain import to_plain


def saved_policy(policy: Policy, task: Task, step: int) -> dict[str, Any]:
    """What every checkpoint starts with: enough to act, with no env or dataset at hand."""
    spec = {"observation": to_plain(task.spec.observation), "action": to_plain(task.spec.action)}
    return {"step": step, "spec": spec, "policy": policy.state_dict()}


class Scorer:
    def __init__(self, task: Task, settings: EvalSettings, seed: int) -> None:
        self.task, self.settings, self.seed = task, settings, seed
        self.enabled = task.maker is not None and settings.episodes > 0
        self.best: dict[str, Any] | None = None
        self._scored_at = 0
        self.references = task.dataset.first.reference_scores() if task.dataset else None
        if self.enabled and task.dataset and not self.references:
            notice("The dataset has no reference scores, so no normalised score is logged.")
        if self.enabled and settings.video:
            with task.evaluation_env(render=True) as env:  # better to fail now than after training
                env.reset(seed=seed)
                rendered(env)

    def due(self, step: int) -> bool:
        every = self.settings.every
        return self.enabled and every is not None and step // every > self._scored_at // every

    def score(
        self,
        policy: Policy,
        step: int,
        poll: Callable[[], None],
        label: str | None = None,
        video: Path | None = None,
    ) -> dict[str, Any]:
        frozen = copy.deepcopy(policy).cpu()
        agent = Agent(frozen, self.task.spec, self.task.wrappers.stack)
        make_env = self.task.evaluation_env
        result = evaluate(
            agent, make_env, self.settings, self.seed, label=label, video=video, poll=poll
        )
        self._scored_at = step
        if self.best is None or result["return_mean"] > self.best["return_mean"]:
            self.best = saved_policy(frozen, self.task, step) | {
                "return_mean": result["return_mean"]
            }
        return result

    def random_score(self, poll: Callable[[], None]) -> float:
        player = RandomPlayer(to_space(self.task.spec.action), self.seed)
        settings = replace(self.settings, info_keys=[])
        result = evaluate(player, self.task.evaluation_env, settings, self.seed, poll=poll)
        return float(result["return_mean"])

    def state_dict(self) -> dict[str, Any]:
        return {"scored_at": self._scored_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._scored_at = state["scored_at"]
