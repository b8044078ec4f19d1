"""Scoring a policy in the run's env or its tasks, and in variants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlx.evaluation.episodes import Env, EvalSettings, eval_row, evaluate

MakeEnv = Callable[[bool], Env]
"""It takes whether to render."""


class Scores(NamedTuple):
    """As `result.json` has them."""

    eval: dict[str, Any] | None
    evals: dict[str, dict[str, Any]]  # by variant
    offline: dict[str, Any] | None = None

    def row(self, references: tuple[float, float] | None) -> dict[str, float]:
        row = eval_row(self.eval, references) if self.eval else {}
        if self.offline:
            row |= {f"eval/{name}": self.offline[name] for name in ("value", "unsupported")}
        for name, result in self.evals.items():
            row |= eval_row(result, None, f"eval/{name}")
        return row


@dataclass(frozen=True)
class ScoredEnvs:
    """With `tasks`, which name some of `variants`, the run's score is over all their episodes."""

    own: MakeEnv
    variants: dict[str, MakeEnv] = field(default_factory=dict)
    tasks: Sequence[str] = ()
    play: Callable[..., dict[str, Any]] = evaluate
    metrics: Sequence[str] = ()  # that its results have, beyond those of `evaluate`

    def score(
        self,
        agent: Any,
        settings: EvalSettings,
        seed: int,
        label: str | None = None,
        video: Path | None = None,
        poll: Callable[[], None] = lambda: None,
    ) -> Scores:
        def scored(make_env: MakeEnv, name: str, filmed: bool) -> dict[str, Any]:
            title, film = label and f"{label} {name}".strip(), video if filmed else None
            return self.play(agent, make_env, settings, seed, label=title, video=film, poll=poll)

        own = None if self.tasks else scored(self.own, "", True)
        evals = {
            name: scored(make_env, name, name in self.tasks[:1])
            for name, make_env in self.variants.items()
        }
        return Scores(own or _pooled([evals[name] for name in self.tasks]), evals)


def _pooled(results: list[dict[str, Any]]) -> dict[str, Any]:
    returns = [score for result in results for score in result["returns"]]
    pooled = {
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "returns": returns,
        "lengths": [length for result in results for length in result["lengths"]],
    }
    if "info" not in results[0]:
        return pooled
    infos = [result["info"] for result in results]
    shared = [key for key in infos[0] if all(key in info for info in infos)]
    return pooled | {"info": {key: float(np.mean([info[key] for info in infos])) for key in shared}}
