"""Putting a run together. Whatever can be refused before training is refused here."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rlx.algorithms import Algorithm
from rlx.buffers.options import Replay
from rlx.envs.tasks.set_attributes import SET
from rlx.errors import ConfigError
from rlx.evaluation.best import BestPolicy
from rlx.evaluation.evaluator import Evaluator
from rlx.evaluation.fitted_q import FittedQ
from rlx.evaluation.scored_envs import ScoredEnvs
from rlx.fastpath.tricks import Tricks
from rlx.learner.schedules import Scheduled
from rlx.networks import Policy
from rlx.networks.encoders import Auto
from rlx.normalization.normalizer import defines
from rlx.reproducibility.streams import seeded_globals
from rlx.run import compatibility
from rlx.run.algorithm import build_algorithm, place, settle_device
from rlx.run.boundaries import Boundaries
from rlx.run.dataset import load_dataset
from rlx.run.experience.base import Experience
from rlx.run.experience.offline import Offline
from rlx.run.experience.on_device import OnDevice
from rlx.run.experience.online import Online
from rlx.run.parts import Parts
from rlx.run.task import Task, open_task
from rlx.run.trial_episode import goal_env, kept_info
from rlx.run.unsaved_state import UnsavedState
from rlx.run.warm_start import start_from, starting_point
from rlx.samplers.hindsight import Hindsight
from rlx.samplers.prioritized import Prioritized
from rlx.store.checkpoints import Checkpoints
from rlx.store.folder import RunFolder
from rlx.util.progress import keeping_notices, notice
from rlx.util.secrets import as_written, marks


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]  # with every `auto` replaced by what was chosen
    parts: Parts
    task: Task
    algorithm: Algorithm
    experience: Experience
    evaluator: Evaluator
    best: BestPolicy
    boundaries: Boundaries | None  # between tasks
    dataset_return: float | None
    start: dict[str, Any] | None  # what `init_from` gave
    unsaved: UnsavedState
    tricks: Tricks
    notices: list[str]  # what was said while planning, for the run's log


def fitted(
    config: dict[str, Any], parts: Parts, origin: Path
) -> tuple[Task, Algorithm, dict[str, Any] | None]:
    """The task, the algorithm and its starting point, of which `origin` may hold a copy."""
    names = {
        key: node["name"]
        for key, node in config.items()
        if isinstance(node, dict) and "name" in node
    }
    compatibility.check_sources(parts, names)
    compatibility.check_tasks(parts, names)
    parts.checkpoint.require_direction()
    start = None
    if parts.init_from is not None:
        start = starting_point(parts, Checkpoints(RunFolder(origin).checkpoints))
        if parts.wrapper.key_order == "auto" and start.get("key_order"):
            parts.wrapper.key_order = start["key_order"]
        if isinstance(layout_seed := start.get("layout_seed"), int):
            parts.env.adopt_layout(layout_seed)
        if isinstance(parts.network, Auto) and parts.network.grid_channels == "auto":
            parts.network.grid_channels = start["settings"].get("network.grid_channels", [])
    task = open_task(parts)
    if isinstance(parts.batch, Hindsight) and task.make_env is not None:
        goals = parts.batch.goals = goal_env(
            task.make_env, task.inner_spec.observation, parts.env.info_keys
        )
        if drawn := [f"{SET}.{path}" for path in goals.varying]:
            task = replace(task, info=kept_info(task.make_env, [*parts.env.info_keys, *drawn]))
    algorithm = _algorithm(config, parts, task, parts.seed)
    compatibility.check_memory_of_network(algorithm, parts, names)
    compatibility.check_masking(algorithm, names)
    compatibility.check_input_is_kept(algorithm, names, parts.seed)
    if start is not None:
        start_from(start, algorithm, task.spec, config | {"network": _network_keys(config, parts)})
    return task, algorithm, start


def _algorithm(config: dict[str, Any], parts: Parts, task: Task, seed: int) -> Algorithm:
    sizes: dict[str, Any] = {"num_envs": parts.env.num_envs, "batch_size": parts.batch.size}
    sizes["prioritized"] = isinstance(parts.batch, Prioritized)
    sizes["pretrained"] = parts.init_from is not None and parts.init_warmup == "policy"
    sizes["online"] = parts.learns_from != "dataset"
    return build_algorithm(parts, task.spec, config["algo"]["name"], seed=seed, **sizes)


def make_plan(config: dict[str, Any], parts: Parts, folder: Path, origin: Path) -> Plan:
    settled = copy.deepcopy(config)
    if parts.debug and parts.env.vector == "async":
        parts.env.vector = settled["env"]["vector"] = "sync"
    with keeping_notices() as notices, seeded_globals(parts.seed, "setup"):
        task, algorithm, start = fitted(config, parts, origin)
        settle_device(algorithm, parts, task.in_torch)
        evaluator = _evaluator(parts, task)
        if parts.eval.offline:
            evaluator.estimator = estimator_for(config, parts, task, algorithm.policy)
        best = BestPolicy(parts.checkpoint.best_by, parts.checkpoint.best_is, evaluator)
        experience, dataset_return = _experience(config, parts, task, algorithm, folder)
        compatibility.check_memory_of_update(algorithm, parts)
        place(algorithm, parts, tricks := Tricks(parts.device.fastpath))
        boundaries = None
        if parts.tasks.order:
            assert isinstance(experience, Online)
            algorithm_of = partial(_algorithm, config, parts, task)
            boundaries = Boundaries(parts, task.stages, experience, algorithm_of)
        _warn_if_nothing_is_learnt(algorithm, config["algo"], parts.steps)

    for group in ("env", "wrapper", "dataset", "buffer", "tasks", "device"):
        settled[group] |= as_written(getattr(parts, group).chosen)
    settled["secrets"] = config["secrets"] | marks(config["secrets"])
    settled["network"] = _network_keys(config, parts)
    unsaved = UnsavedState(algorithm, *([boundaries.method] if boundaries else []))
    return Plan(
        settled,
        parts,
        task,
        algorithm,
        experience,
        evaluator,
        best,
        boundaries,
        dataset_return,
        start,
        unsaved,
        tricks,
        notices,
    )


def _network_keys(config: dict[str, Any], parts: Parts) -> dict[str, Any]:
    is_shipped = isinstance(parts.network, Auto) and "grid_channels" in config["network"]
    return {**config["network"], **(getattr(parts.network, "chosen", {}) if is_shipped else {})}


def _evaluator(parts: Parts, task: Task) -> Evaluator:
    settings = parts.eval if task.make_env else replace(parts.eval, episodes=0)
    references = task.dataset.first.reference_scores() if task.dataset else None
    if settings.episodes and task.dataset and not references:
        notice("The dataset has no reference scores, so no normalised score is logged.")
    variants: Any = {name: make_env.for_evaluation for name, make_env in task.variants.items()}
    envs = ScoredEnvs(task.evaluation_env, variants, parts.tasks.order)
    return Evaluator(task.spec, task.wrappers.stack, envs, settings, parts.seed, references)


def estimator_for(config: dict[str, Any], parts: Parts, task: Task, policy: Policy) -> FittedQ:
    if policy.actor.encoder.recurrent:
        raise ConfigError(
            f"Fitted Q evaluation asks the policy about single steps, but "
            f"network={config['network']['name']} has memory. Score it in an env."
        )
    gamma = parts.eval.offline_gamma
    if gamma is None:
        own = getattr(parts.algo, "keywords", {}).get("gamma", 0.99)
        gamma = min(own.schedule.values[-1] if isinstance(own, Scheduled) else own, 0.999)
    steps = load_dataset(task, parts, config, as_scored=True)[0]
    return FittedQ(steps, gamma, parts.eval.offline_steps, parts.seed)


def _warn_if_nothing_is_learnt(algorithm: Algorithm, keys: dict[str, Any], steps: int) -> None:
    if not algorithm.cadence.calls(0, steps):
        first = max(algorithm.cadence.start, algorithm.cadence.every)
        notice(f"With steps={steps} nothing is learnt: the first update is at step {first}.")
    elif "algo.lr" in algorithm._schedules.values:
        return
    # A schedule without an `lr_final`, as IQL's is, ends at zero.
    elif keys.get("lr_final", 0) == 0 and (end := keys.get("schedule_steps") or steps) < steps:
        notice(
            f"The policy learns nothing after step {end} (algo.schedule_steps), where its learning "
            "rate reaches 0. To train a finished run's policy further, use init_from=RUN."
        )


def _experience(
    config: dict[str, Any], parts: Parts, task: Task, algorithm: Algorithm, folder: Path
) -> tuple[Experience, float | None]:
    normalizer: Any = algorithm.policy.normalizer
    fits = task.dataset is not None and not parts.init_from and defines(type(normalizer), "fit")
    if parts.learns_from != "dataset" or parts.init_from:
        normalizer.expect_other_data()
    if parts.learns_from != "dataset":
        if task.make_env is None:
            raise ConfigError(f"algo={config['algo']['name']} needs an env. Use env=gym env.id=...")
        if fits or parts.offline_share:
            steps = load_dataset(task, parts, config)[0]
        if fits:
            normalizer.fit(steps.in_order())
        is_plain = not (
            parts.wrapper.mask or task.info.size or algorithm.policy.actions.kind == "nested parts"
        )
        if (
            task.in_torch
            and is_plain
            and algorithm.learns_from == "rollouts"
            and parts.wrapper.stack == 1
        ):
            return OnDevice(parts, algorithm, task), None
        return Online(parts, algorithm, task, folder, steps if parts.offline_share else None), None

    assert isinstance(parts.buffer, Replay)
    steps, returns = load_dataset(task, parts, config)
    offline = Offline(parts, algorithm, parts.buffer.fixed(steps))
    if fits:
        normalizer.fit(offline.buffer.in_order())
    return offline, float(returns.mean())
