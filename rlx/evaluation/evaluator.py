"""A run's evaluations: in envs, and from its dataset."""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from rlx.envs.info import info_keys
from rlx.evaluation.episodes import EvalSettings, RandomPolicy, evaluate
from rlx.evaluation.fitted_q import FittedQ
from rlx.evaluation.scored_envs import ScoredEnvs, Scores
from rlx.evaluation.video import rendered
from rlx.spec import Spec, to_space
from rlx.util.metric_names import info_metric


class Evaluator:
    """`acting` makes what `envs` score of a copy of the policy.

    `references` are the returns that count as 0 and 100.
    """

    def __init__(
        self,
        acting: Callable[[Any], Any],
        envs: ScoredEnvs,
        settings: EvalSettings,
        seed: int,
        references: tuple[float, float] | None = None,
        estimator: FittedQ | None = None,
    ) -> None:
        self._acting, self.envs = acting, envs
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
        names = [
            "return_mean",
            "return_std",
            "length_mean",
            *kept,
            *self.envs.metrics,
        ] * self.enabled
        names += [f"{variant}/{name}" for variant in self.envs.variants for name in names]
        names += ["normalized_score"] * (self.enabled and self.references is not None)
        names += ["value", "unsupported"] * (self.estimator is not None)
        return [f"eval/{name}" for name in names]

    def score(
        self,
        policy: nn.Module,
        step: int,
        poll: Callable[[], None],
        label: str | None = None,
        video: Path | None = None,
    ) -> Scores:
        agent = self._acting(copy.deepcopy(policy).cpu())
        scores = Scores(None, {})
        if self.enabled:
            scores = self.envs.score(agent, self.settings, self.seed, label, video, poll)
        if self.estimator is not None:
            scores = scores._replace(offline=self.estimator.estimate(agent.module, poll, label))
        self._scored_at = step
        return scores

    def random_score(self, action: Spec, poll: Callable[[], None], masked: bool) -> float:
        policy = RandomPolicy(to_space(action), self.seed)
        # An episode's own random actions are those that keep to a mask.
        settings = replace(self.settings, info_keys=[], epsilon=float(masked))
        result = evaluate(policy, self.envs.own, settings, self.seed, poll=poll)
        return float(result["return_mean"])

    def state_dict(self) -> dict[str, Any]:
        return {"scored_at": self._scored_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._scored_at = state["scored_at"]
