"""A run's evaluations: in envs, and from its dataset."""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlx.envs.info import info_keys
from rlx.evaluation.agent import Agent
from rlx.evaluation.episodes import EvalSettings, RandomPolicy, evaluate
from rlx.evaluation.fitted_q import FittedQ
from rlx.evaluation.scored_envs import ScoredEnvs, Scores
from rlx.evaluation.video import rendered
from rlx.networks import Policy
from rlx.spec import EnvSpec, to_space
from rlx.spec.plain import to_plain
from rlx.util.metric_names import info_metric


def saved_policy(policy: Policy, spec: EnvSpec, step: int) -> dict[str, Any]:
    """What every checkpoint starts with: enough to act, with no env or dataset at hand."""
    plain: dict[str, Any] = {name: to_plain(vars(spec)[name]) for name in ("observation", "action")}
    if spec.privileged:
        plain["privileged"] = [list(path) for path in spec.privileged]
    return {"step": step, "spec": plain, "policy": policy.state_dict()}


class Evaluator:
    """`references` are the returns that count as 0 and 100."""

    def __init__(
        self,
        spec: EnvSpec,
        stack: int,
        envs: ScoredEnvs,
        settings: EvalSettings,
        seed: int,
        references: tuple[float, float] | None,
        estimator: FittedQ | None,
    ) -> None:
        self.spec, self.stack, self.envs = spec, stack, envs
        self.settings, self.seed, self.references = settings, seed, references
        self.enabled, self.estimator = settings.episodes > 0, estimator
        self._scored_at = 0
        if self.enabled and settings.video:
            with envs.own(True) as env:  # better to fail now than after training
                env.reset(seed=seed)
                rendered(env)

    def due(self, step: int) -> bool:
        every = self.settings.every
        is_on = self.enabled or self.estimator is not None
        return is_on and every is not None and step // every > self._scored_at // every

    def has_scored(self, step: int) -> bool:
        return step == self._scored_at > 0

    def metrics(self) -> list[str]:
        """The names that evaluation logs. A branch of info adds more."""
        kept = [info_metric("eval", key.name) for key in info_keys(self.settings.info_keys)]
        names = ["return_mean", "return_std", "length_mean", *kept] * self.enabled
        names += [f"{variant}/{name}" for variant in self.envs.variants for name in names]
        names += ["normalized_score"] * (self.enabled and self.references is not None)
        names += ["value", "unsupported"] * (self.estimator is not None)
        return [f"eval/{name}" for name in names]

    def score(
        self,
        policy: Policy,
        step: int,
        poll: Callable[[], None],
        label: str | None = None,
        video: Path | None = None,
    ) -> Scores:
        agent = Agent(copy.deepcopy(policy).cpu(), self.spec, self.stack)
        scores = Scores(None, {})
        if self.enabled:
            scores = self.envs.score(agent, self.settings, self.seed, label, video, poll)
        if self.estimator is not None:
            scores = scores._replace(offline=self.estimator.estimate(agent.module, poll, label))
        self._scored_at = step
        return scores

    def random_score(self, poll: Callable[[], None], masked: bool) -> float:
        policy = RandomPolicy(to_space(self.spec.action), self.seed)
        # An episode's own random actions are those that keep to a mask.
        settings = replace(self.settings, info_keys=[], epsilon=float(masked))
        result = evaluate(policy, self.envs.own, settings, self.seed, poll=poll)
        return float(result["return_mean"])

    def state_dict(self) -> dict[str, Any]:
        return {"scored_at": self._scored_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._scored_at = state["scored_at"]
