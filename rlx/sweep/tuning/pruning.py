"""Stopping a study's bad trials early.

A trial's jobs pause at each evaluation, and the study's own process decides. So a pruner sees the
mean over seeds, works with every launcher, and decides the same after a kill.
"""

import statistics

import optuna

from rlx.store.folder import RunFolder
from rlx.store.metrics import read_curves

FIRST_TRIALS = 3  # that run to their end, for the median to be taken from


def pruner_of(name: str, evaluations: int) -> optuna.pruners.BasePruner:
    if name == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=FIRST_TRIALS)
    if name == "hyperband":
        return optuna.pruners.HyperbandPruner(min_resource=1, max_resource=evaluations)
    return optuna.pruners.NopPruner()


def score_at(evaluation: int, jobs: list[RunFolder], metric: str) -> float | None:
    """The jobs' mean at that evaluation, counting from 1. None unless all have paused there.

    Beside those that have, one that has stopped early counts with its last value.
    """
    scores, has_paused = [], False
    for job in jobs:
        if (
            not (result := job.read_result()).get("stopped_by")
            and result["status"] != "interrupted"
        ):
            return None
        due = evaluation * job.read_config()["eval"]["every"]
        curve = read_curves(job.metrics, [metric])[metric]
        steps = [step for step in curve if step >= due]
        if not (steps := steps or ([*curve][-1:] if result.get("stopped_by") else [])):
            return None
        scores.append(curve[min(steps)])
        has_paused |= result["status"] == "interrupted"
    return statistics.fmean(scores) if has_paused else None


def mark_pruned(jobs: list[RunFolder]) -> None:
    for job in jobs:
        if (result := job.read_result())["status"] == "interrupted":
            job.write_result(result | {"status": "pruned"})
